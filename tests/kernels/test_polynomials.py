import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

from gramstream.kernels import monomials
from gramstream.kernels.polynomials import polynomial, veronese, veronese_gram
from gramstream.reference import polynomials as reference

SHAPES = [(1, 1, 1), (7, 1, 4), (1031, 3, 2), (259, 5, 4), (130, 41, 1), (33, 23, 2)]


def close(actual, expected, tolerance=1e-13):
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=0))


@pytest.mark.parametrize(("dimension", "degree"), [(1, 3), (3, 1), (4, 3), (2, 12)])
def test_order_is_scikit_learns(rng, dimension, degree):
    X = rng.standard_normal((20, dimension))
    close(veronese_gram(X, degree), reference.veronese_gram(X, degree))
    expected = PolynomialFeatures((degree, degree), include_bias=False).fit_transform(X)
    close(veronese(X, degree), expected)
    close(reference.veronese(X, degree), expected)


@pytest.mark.parametrize(("length", "dimension", "degree"), SHAPES)
@pytest.mark.parametrize("scaled", [False, True])
def test_kernels_match_the_reference(rng, move, host, length, dimension, degree, scaled):
    X, weights = rng.standard_normal((length, dimension)), rng.standard_normal(length)
    V = reference.veronese(X, degree, scaled)
    close(host(veronese(move(X), degree, scaled=scaled)), V)
    for order in "CF":
        out = move(np.empty(V.shape, order=order))
        assert veronese(move(X), degree, scaled=scaled, out=out) is out
        close(host(out), V)
    for w in (None, weights):
        G = host(veronese_gram(move(X), degree, w, scaled=scaled))
        close(G, reference.veronese_gram(X, degree, w, scaled))
        assert_array_equal(G, G.T)
    c = rng.standard_normal((V.shape[1], 3))
    results = polynomial(move(X), c, degree, scaled=scaled)
    for actual, expected in zip(results, reference.polynomial(X, c, degree, scaled), strict=True):
        close(host(actual), expected)


def test_single_precision_is_summed_in_double(rng):
    X = rng.standard_normal((100_003, 3)).astype(np.float32)
    assert veronese(X, 3).dtype == np.float32
    close(veronese(X, 3), reference.veronese(X, 3), 3e-7)
    close(veronese_gram(X, 3), reference.veronese_gram(X, 3))


@pytest.mark.parametrize("shape", [(100_003, 2), (3001, 7)])
def test_large_results_are_split_by_rows_or_by_columns(rng, shape):
    X = rng.standard_normal(shape)
    close(veronese(X, 4, scaled=True), reference.veronese(X, 4, scaled=True))


def test_scaling_gives_the_polynomial_kernel(rng):
    X = rng.standard_normal((9, 4))
    V = veronese(X, 5, scaled=True)
    close(V @ V.T, (X @ X.T) ** 5)


def test_gradients_match_finite_differences(rng):
    X, c, step = rng.standard_normal((50_000, 3)), rng.standard_normal(15), 1e-6 * np.eye(3)
    values, gradients = polynomial(X, c, 4)
    close(values, veronese(X, 4) @ c)
    slopes = [(veronese(X + h, 4) - veronese(X - h, 4)) @ c / 2e-6 for h in step]
    close(gradients, np.transpose(slopes), 1e-8)


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        lambda X: X[::-2, ::2],
        lambda X: X.astype(">f8"),
        lambda X: X.astype("i1"),
    ],
)
def test_any_layout_and_type(rng, change):
    X = change(10 * rng.standard_normal((301, 5)))
    close(veronese_gram(X, 2), reference.veronese_gram(X, 2))


def test_no_points(move, host):
    X = move(np.ones((4, 3)))[:0]
    assert veronese(X, 2).shape == (0, 6)
    assert_array_equal(host(veronese_gram(X, 2)), np.zeros((6, 6)))
    assert polynomial(X, np.ones((6, 2)), 2)[1].shape == (0, 2, 3)


def test_nan_reaches_only_its_own_moments(move, host):
    X = np.ones((5, 3))
    X[-1, 2] = np.nan
    assert_array_equal(host(veronese_gram(move(X), 2)), reference.veronese_gram(X, 2))


def test_sums_do_not_depend_on_the_thread_count(python):
    source = """
        import numpy as np
        from gramstream.kernels.polynomials import veronese_gram
        print(veronese_gram(np.random.default_rng(0).random((300_000, 3)), 2).tobytes().hex())
    """
    assert python(source, NUMBA_NUM_THREADS="1") == python(source, NUMBA_NUM_THREADS="3")


def test_pairing_holds_each_moment_once():
    pairs, table = monomials.pairing(4, 3), monomials.products(4, 3, 3)
    numbers = [table[row, first:] for row, first in zip(pairs.rows, pairs.firsts, strict=True)]
    assert sorted(np.concatenate(numbers)) == list(range(monomials.monomial_count(4, 6)))
    assert [run[0] for run in numbers] == list(pairs.offsets + pairs.firsts)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda X: veronese(np.ones((1, 100)), 8), ValueError, "325,949,656,825 mon.*at most 17 d"),
        (lambda X: veronese_gram(np.ones((1, 31)), 3), ValueError, "5,456 monomials.*at most 30"),
        (lambda X: veronese(X, 10**9), ValueError, "lower the degree"),
        (lambda X: veronese(X, 0), ValueError, "at least 1"),
        (lambda X: veronese(X, 2.0), TypeError, "integer"),
        (lambda X: veronese(X[0], 2), ValueError, "points, dimensions"),
        (lambda X: veronese(X * 1j, 2), TypeError, "real"),
        (lambda X: veronese(X, 1, out=X), ValueError, "share memory"),
        (lambda X: veronese(X, 2, out=np.empty((4, 5))), ValueError, "shape"),
        (lambda X: veronese_gram(X, 2, np.ones(3)), ValueError, "one a point"),
        (lambda X: polynomial(X, np.ones(5), 2), ValueError, r"\(6,\) or \(6, k\)"),
        (lambda X: polynomial(X, np.ones(6), 2, out=np.ones(4)), TypeError, "values, gradients"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(np.ones((4, 3)))


def test_many_points_in_few_dimensions(rng, move, host):
    X, weights = rng.standard_normal((8321, 6)), rng.standard_normal(8321)
    for w in (None, weights):
        G = host(veronese_gram(move(X), 2, None if w is None else move(w), scaled=True))
        close(G, reference.veronese_gram(X, 2, w, True))


@pytest.mark.gpu
def test_launches_neither_allocate_wait_nor_spill(traffic):
    setup = """
        from gramstream.kernels.polynomials import veronese, veronese_gram
        X, G = cuda.to_device(np.ones((4096, 5))), cuda.device_array((70, 70))
        rows, columns = (cuda.device_array((4096, 70), order=order) for order in "CF")
        many, H = cuda.to_device(np.ones((16384, 5))), cuda.device_array((35, 35))
        def work():
            veronese(X, 4, out=rows), veronese(X, 4, out=columns), veronese_gram(X, 4, out=G)
            veronese_gram(many, 3, out=H)
        work()
    """
    events = traffic(setup, "work()")
    assert {event["event"] for event in events} == {"launch"}
    assert all(event["local_bytes"] == 0 for event in events)
    assert [event["bytes_written"] for event in events[:2]] == [4096 * 70 * 8] * 2
    assert min(event["coalescing"] for event in events[:2]) > 0.65
    threads = np.prod([*events[-3]["grid"], *events[-3]["block"]])
    assert threads >= 4096  # few points are spread thin
    assert events[-3]["instructions"] < 8 * 210 * 16384  # for 210 distinct moments
