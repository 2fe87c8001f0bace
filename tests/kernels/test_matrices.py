"""gram_column, gram, gram_shift and combine against the reference, on both back ends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramstream import reference
from gramstream.kernels import combine, gram, gram_column, gram_shift, launch
from gramstream.kernels.dtypes import STORED
from gramstream.kernels.places import HOST, as_array, choose_place
from gramstream.kernels.ring import Rows


def random(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "ui" and dtype.itemsize <= 2:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)
    if dtype.kind == "c":
        return (rng.standard_normal((*shape, 2)) @ [1, 1j]).astype(dtype)
    return (
        rng.standard_normal(shape) * 9 if dtype.kind in "fi" else rng.integers(0, 2, shape)
    ).astype(dtype)


def assert_same(result, expected):
    assert result.dtype == expected.dtype
    slack = 0 if expected.dtype.kind == "i" else 1e-13 * np.abs(expected).max(initial=0)
    assert_allclose(result, expected, rtol=0, atol=slack, strict=True)


@pytest.mark.parametrize("dtype", STORED, ids=str)
def test_every_type(rng, move, host, dtype):
    for shape in (3, 16), (13, 4112), (70, 9008):
        X, weights = random(rng, shape, dtype), rng.standard_normal((3, shape[0]))
        assert_same(host(gram_column(move(X), move(X[1]))), reference.gram_column(X, X[1]))
        assert_same(host(combine(weights, move(X))), reference.combine(weights, X))
        assert_same(host(gram(move(X))), reference.gram(X))


@pytest.mark.parametrize("dtype", ["uint8", "complex64"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_awkward_shapes(rng, move, host, dtype, order):
    for shape in (5, 1001), (3, 7), (37, 4099), (9, 33):
        X, other = (
            np.asarray(random(rng, shape, dtype), order=order),
            random(rng, (11, shape[1]), dtype),
        )
        assert_same(host(gram(move(X), move(other))), reference.gram(X, other))
        weights = random(rng, (11, shape[0]), complex)
        assert_same(host(combine(move(weights), move(X))), reference.combine(weights, X))


@pytest.mark.parametrize("dtype", ["uint8", "complex64"])
def test_conjugate_and_real_weights_share_their_sums(rng, move, host, dtype):
    X, weights = random(rng, (7, 1001), dtype), random(rng, (9, 7), complex)
    weights[1], weights[2], weights[4] = weights[0].conj(), weights[0], weights[3].conj()
    weights[4, -1] += 1e-9j  # not quite a conjugate
    weights[5] = weights[6] = weights[5].real
    weights[7] = 0
    out = move(np.empty((9, 1001), complex, "F"))
    assert_same(host(combine(weights, move(X), out=out)), reference.combine(weights, X))


@pytest.mark.parametrize(("dtype", "order"), [("float32", "C"), ("complex128", "F")])
def test_many_rows_by_many_vectors(rng, move, host, dtype, order):
    X = np.asarray(random(rng, (67, 601), dtype), order=order)
    G = host(gram(move(X)))
    assert_same(G, reference.gram(X))
    assert_array_equal(G, G.conj().T)
    assert_same(host(gram(move(X), move(X[:35]))), reference.gram(X, X[:35]))


@pytest.mark.gpu
def test_a_device_copy_turns_the_order_and_converts(rng, host):
    X, queue = random(rng, (70, 33), "int16"), choose_place("cuda", None)
    for source in X, X.T, X[:3].T:
        for target in queue.empty(source.shape, float), queue.empty(source.shape[::-1], float).T:
            queue.copy(queue.put(source), target)
            assert_array_equal(host(target), source)


def test_infinity_stays_in_its_sums():
    X = np.ones((5, 30))
    X[4, [3, 29]] = np.inf
    assert_array_equal(combine(np.ones(5), X), X.sum(axis=0))
    assert_array_equal(gram_column(X, X[0]), X.sum(axis=1))


@pytest.mark.parametrize("seed", range(24))
def test_random_types_and_views(seed):
    rng = np.random.default_rng(seed)
    types = [*STORED, "bool", "int8", "int32", "uint64", "float16", ">f4", ">i2", "longdouble"]
    n, m = rng.choice([0, 1, 2, 7, 9, 50]), rng.choice([0, 1, 3, 17, 4097, 40_001])
    dtype = types[rng.integers(len(types))]

    def view(rows, dtype):
        whole = np.asarray(random(rng, (2 * rows, 2 * m + 1), dtype), order=rng.choice(["C", "F"]))
        whole.flags.writeable = bool(rng.integers(2))
        return whole[:: rng.choice([2, -2]), 1:][
            :, [slice(m), slice(None, None, -2)][rng.integers(2)]
        ]

    X, other = view(n, dtype), view(3, rng.choice([dtype, "float64", "complex128"]))
    assert_same(gram(X), reference.gram(X))
    assert_same(gram(X, other), reference.gram(X, other))
    assert_same(gram_column(X, other[0]), reference.gram_column(X, other[0]))
    for weights in rng.standard_normal(n), random(rng, (rng.integers(1, 7), n), complex):
        assert_same(combine(weights, X), reference.combine(weights, X))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["uint8", "float16", "int64"])
def test_device_views_and_other_types(rng, host, dtype):
    from gramstream.kernels.cuda.toolkit import cuda

    X = random(rng, (9, 1040), dtype)
    window = as_array(cuda.to_device(X), "X")
    for key in np.s_[1:, 1:], np.s_[::-2, ::3]:
        assert_same(
            host(gram_column(window[key], X[key][0])), reference.gram_column(X[key], X[key][0])
        )


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 255), ("uint16", 65535), ("int16", -32768)])
def test_the_largest_integers_are_exact(move, host, device, dtype, value):
    width = 9_000_000 if device == "cpu" else 4_500_000 if dtype == "uint8" else 1_100_000
    X = np.full((3, width), value, dtype)
    assert_array_equal(host(gram_column(move(X), move(X[0]))), [width * value**2] * 3)


def test_more_than_two_billion_elements():
    X = np.zeros((1, 2**31 + 64), np.uint8)  # pages that are never written take no memory
    X[0, [0, -1]] = 2, 3
    assert_array_equal(gram_column(X, X[0]), [13])


@pytest.mark.parametrize("dtype", ["int64", "complex128"])
def test_gram_shift(rng, move, host, dtype):
    for size in 1, 2, 9, 70:
        G, column = random(rng, (size, size), dtype), random(rng, (size,), dtype)
        matrix, out = move(G), move(G * 0)
        assert gram_shift(matrix, move(column), out=out) is out
        assert_array_equal(host(matrix), G)
        assert gram_shift(matrix, column) is matrix
        for shifted in matrix, out:
            assert_array_equal(host(shifted), reference.gram_shift(G, column))
        assert_array_equal(host(gram_shift(move(G))), reference.gram_shift(G))
        matrix = move(G)
        assert_array_equal(host(gram_shift(matrix, matrix[0])), reference.gram_shift(G, G[0]))


def test_out_is_filled_and_returned(rng, move, host):
    X = random(rng, (5, 64), "float32")
    for function, arguments in [
        (gram, (X,)),
        (gram_column, (X, X[0])),
        (combine, (np.eye(3, 5), X)),
    ]:
        expected = getattr(reference, function.__name__)(*arguments)
        out = move(np.full_like(expected, np.nan))
        assert function(*map(move, arguments), out=out) is out
        assert_same(host(out), expected)


def test_gram_may_overwrite_its_window(rng):
    X = rng.standard_normal((300, 300))
    expected = reference.gram(X)
    assert_same(gram(X, out=X), expected)


def test_results_do_not_depend_on_the_thread_count(python):
    source = """
        import hashlib, numpy as np
        from gramstream.kernels import combine, gram, gram_column
        X = np.random.default_rng(0).standard_normal((50, 100_003))
        for result in gram(X), gram_column(X, X[0]), combine(X[:9, :50], X):
            print(hashlib.sha1(result.tobytes()).hexdigest())
    """
    assert len({python(source, NUMBA_NUM_THREADS=n, OPENBLAS_NUM_THREADS=n) for n in "15"}) == 1


ONES = np.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: gram(ONES[0]), ValueError, "two dimensions"),
        (lambda: gram(ONES, ONES.T), ValueError, "rows of 2"),
        (lambda: gram([["a"]]), TypeError, "numbers"),
        (lambda: gram(np.ma.masked_equal(ONES, 1)), ValueError, "masked"),
        (lambda: gram(ONES, out=np.empty((3, 3))), ValueError, "shape"),
        (lambda: gram(ONES, out=np.empty((2, 2), "f4")), TypeError, "float64"),
        (lambda: gram(ONES, out=np.broadcast_to(0.0, (2, 2))), ValueError, "read-only"),
        (lambda: gram(ONES, stream=1), ValueError, "GPU"),
        (lambda: gram_column(ONES, ONES[:, 0]), ValueError, "like a row"),
        (lambda: gram_shift(ONES), ValueError, "square"),
        (lambda: gram_shift([[1]]), TypeError, "in place"),
        (lambda: gram_shift(np.eye(2, dtype=int), [0.5, 1]), TypeError, "does not fit"),
        (lambda: combine(ONES, ONES), ValueError, "weights"),
        (lambda: combine(np.eye(2), ONES, out=ONES), ValueError, "share memory"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize(("dtype", "row", "x"), [("uint16", 0, 65535), ("int16", 32767, -1)])
def test_16_bit_extremes_do_not_overflow_a_lane(dtype, row, x):
    X = np.full((2, 70_001), [[row], [x]], dtype)
    assert_array_equal(gram(X), reference.gram(X))


@pytest.mark.parametrize("dtype", ["uint16", "float64"])
def test_every_count_of_rows_and_the_blas_route(rng, dtype):
    for n in *range(1, 19), 330:
        X = random(rng, (n, 700 if n > 19 else 70), dtype)
        assert_same(gram(X), reference.gram(X))
        assert_same(gram(X, X[:7]), reference.gram(X, X[:7]))
    X, weights = np.asfortranarray(random(rng, (260, 2001), dtype)), rng.random((70, 260))
    assert_same(gram_column(X, X[0]), reference.gram_column(X, X[0]))
    for some in weights, weights[0]:
        assert_same(combine(some, X), reference.combine(some, X))


@pytest.mark.parametrize("dtype", ["uint8", "complex128"])
def test_a_wrapped_ring_of_many_short_rows(rng, dtype):
    X, weights = random(rng, (200, 51), dtype), rng.random(51)
    rows, held = Rows(X, 150, 190), np.roll(X, -150, axis=0)[:190]
    assert_same(gram(held), reference.gram(held))
    for vectors, plain in (rows, held), (Rows.of(X), X):
        out = np.empty((vectors.length, 190), np.result_type(dtype, float))
        launch.products(HOST, rows, vectors, out, weights=weights)
        assert_same(out.T, reference.gram(held, plain * weights))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_products_by_steps_keep_each_snapshots_precision(rng, dtype):
    sizes = np.array([1, 1, 1, 1, 1e12, 1, 1, *0.6 ** np.arange(30), 0, 1, 1])
    X = (random(rng, (6000,), dtype) + 1e-3 * random(rng, (len(sizes), 6000), dtype)) * sizes[
        :, None
    ]
    out = np.empty((2 * len(X) - 2, len(X)), dtype)
    launch.products(HOST, Rows.of(X), Rows(X, 1, len(X) - 1), out, steps=True)
    vectors = np.vstack([X[1:], np.diff(X, axis=0)])
    bound = 1e-14 * np.outer(*(np.linalg.norm(a, axis=1) for a in (vectors, X)))
    assert (abs(out - reference.gram(X, vectors).T) <= bound).all()
