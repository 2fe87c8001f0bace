"""SwitchedARX on random systems, against the reference, and on a real machine."""

import pickle
import runpy
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from gramstream.gpca.arx import SwitchedARX, WeakExcitationWarning
from gramstream.gpca.plot_dynamic import plot_modes
from gramstream.gpca.subspaces import recursion
from gramstream.reference import switching as plain

SCENES = Path(__file__).parents[2] / "asv_bench/benchmarks/switching_scenes.py"
scenes = SimpleNamespace(**runpy.run_path(str(SCENES)))
system, respond, error = scenes.switched_system, scenes.respond, scenes.coefficient_error
pytestmark = pytest.mark.filterwarnings("error::gramstream.gpca.arx.WeakExcitationWarning")


def numbers(model, a, c):
    """Return the model's number for each true mode."""
    return scenes.match(np.hstack([model.a_, model.c_]), np.hstack([a, c]))[0]


@pytest.mark.parametrize("seed", range(10))
def test_clean_systems_are_exact(seed):
    n, na, nc = 1 + seed % 4, 1 + seed % 3, 1 + seed // 4
    u, y, a, c, modes = system(seed, n, na, nc, 1000, 0, scenes.PATTERNS[seed % 5])
    model = SwitchedARX(n, na, nc).fit(u, y)
    assert error(model, a, c) < 1e-10
    assert_array_equal(model.labels_[: max(na, nc)], -1)
    assert_array_equal(model.labels_[max(na, nc) :], numbers(model, a, c)[modes[max(na, nc) :]])
    assert not model.outliers_.any()


@pytest.mark.parametrize("seed", range(5))
def test_noisy_systems_in_any_units(seed):
    u, y, a, c, _ = system(seed, pattern=scenes.PATTERNS[seed % 4])
    gain_u, gain_y = 10.0 ** np.random.default_rng(seed).uniform(-9, 9, 2)
    model = SwitchedARX(3, 2, 2).fit(u * gain_u, y * gain_y)
    assert error(model, a, c, gain_y / gain_u) < 0.01
    assert_allclose(model.noise_ / gain_y, 0.02, rtol=0.2)


@pytest.mark.parametrize("seed", range(6))
def test_modes_and_orders_are_found(seed):
    n, na, nc = [(1, 2, 2), (2, 4, 1), (3, 1, 2), (4, 2, 1), (2, 1, 5), (3, 2, 2)][seed]
    u, y, a, c, _ = system(seed, n, na, nc, 2000, 0.02 * (seed % 2), scenes.PATTERNS[seed % 5])
    model = SwitchedARX().fit(u, y)
    assert (model.n_modes_, model.na_, model.nc_) == (n, na, nc)
    assert error(model, a, c) < 0.02


def test_agrees_with_the_reference_on_both_back_ends(move, host):
    u, y, *_ = system(3, 2, 2, 1, 9000, 0.005)
    expected, labels = plain.switched_arx(u, y, 2, 2, 1)
    model = SwitchedARX(2, 2, 1).fit(move(u), move(y))
    order, difference = scenes.match(np.hstack([model.a_, model.c_]), expected)
    assert difference < 1e-4
    assert type(model.labels_) is type(move(y))
    assert np.mean(host(model.labels_)[2:] == order[labels]) > 0.999
    assert_array_equal(host(model.predict(move(u), move(y))), host(model.labels_))
    model.update(move(u[:50]), move(y[:50]))
    assert_array_equal(host(model.labels_)[2:], model.predict(u[:50], y[:50])[2:])


def test_offset_and_direct_term_far_from_zero():
    u, _, a, c, modes = system(1, length=1500)
    offset, direct = np.array([300.0, 301, 299]), np.array([0.5, 0, -1])
    y = respond(a, c, modes, u, offset[modes] + direct[modes] * u)
    model = SwitchedARX(offset=True, direct=True).fit(u, y)
    order = numbers(model, a, c)
    assert error(model, a, c) < 1e-9
    assert_allclose(model.offset_[order], offset, rtol=1e-9)
    assert_allclose(model.direct_[order], direct, atol=1e-9)


def test_no_input(rng):
    _, _, a, c, modes = system(2, 2, 2, 0)
    driven = respond(a, c, modes, np.zeros(4000), rng.normal(size=4000))
    assert error(SwitchedARX(2, 2).fit(None, driven), a, c) < 0.08
    dying = respond(a, c, modes[:300], np.zeros(300), np.eye(300)[0])
    assert abs(dying[-1]) < 1e-15
    assert error(SwitchedARX(2, 2).fit(None, dying), a, c) < 1e-8


def test_several_trajectories(move, host):
    u, y, a, c, _ = system(4, 2, 2, 1, 900, 0)
    cuts = [slice(0, 7), slice(100, 400), slice(500, 502), slice(600, 650)]
    model = SwitchedARX(2, 2, 1).fit([move(u[cut]) for cut in cuts], [move(y[cut]) for cut in cuts])
    assert error(model, a, c) < 1e-10
    assert [(host(labels) >= 0).sum() for labels in model.labels_] == [5, 298, 0, 48]
    U, Y = (signal.reshape(90, 10)[::-1] for signal in (u, y))
    model = SwitchedARX(2, 2, 1).fit(move(U), move(Y))
    assert error(model, a, c) < 1e-10
    assert_array_equal(host(model.labels_) >= 0, np.tile(np.arange(10) >= 2, (90, 1)))


def test_a_rare_mode_in_a_long_record(rng):
    _, _, a, c, _ = system(0)
    u, modes = rng.normal(size=60_000), rng.choice(3, 60_000, p=[0.6, 0.399, 0.001])
    y = respond(a, c, modes, u, rng.normal(0, 0.01, 60_000))
    assert error(SwitchedARX(None, 2, 2).fit(u, y), a, c) < 0.01


def test_neither_flat_noise_nor_spikes_make_modes(rng):
    u, _, a, c, modes = system(5, 2)
    y = respond(a, c, modes, u, rng.uniform(-0.05, 0.05, 4000))
    y[100::100] += 30
    model = SwitchedARX(None, 2, 2, offset=True).fit(u, y)
    assert error(model, a, c) < 0.01
    assert model.outliers_[100::100].all()


@pytest.mark.parametrize("seed", [0, 1])
def test_steps_as_input(seed):
    _, _, a, c, modes = system(seed, pattern="dwell")
    rng = np.random.default_rng(seed)
    u = rng.normal(size=200).repeat(20)
    y = respond(a, c, modes, u, rng.normal(0, 0.02, 4000))
    assert error(SwitchedARX([None, 3][seed], 2, 2).fit(u, y), a, c) < 0.02


def test_rounding_makes_no_modes():
    u, y, a, c, _ = system(1, length=2000, noise=0)
    assert error(SwitchedARX(None, 2, 2).fit(np.float32(u), np.float32(y)), a, c) < 1e-7


def test_rounding_does_not_double_a_mode(rng):
    a, c = np.array([[1.2, -0.5], [0.3, 0.4]]), np.array([[0.5, 0.2], [-1, 0.6]])
    u = rng.normal(size=1500)
    y = respond(a, c, rng.integers(2, size=1500), u, 0 * u)
    assert error(SwitchedARX().fit(np.float32(u), np.float32(y)), a, c) < 1e-6


@pytest.mark.parametrize("noises", [(1, 1), (0.2, 1), (1, 0.5)])
def test_lasting_modes_in_loud_noise_get_no_false_terms(rng, noises):
    a, c, modes = (
        np.array([[1.5, -0.8], [-0.5, -0.3]]),
        np.zeros((2, 0)),
        np.arange(2000) // 200 % 2,
    )
    y = respond(a, c, modes, np.zeros(2000), rng.normal(0, np.take(noises, modes)))
    model = SwitchedARX(max_order=4).fit(None, y)
    assert error(model, a, c) < 0.08
    assert_allclose(model.noise_[numbers(model, a, c)], noises, rtol=0.1)


def test_order_in_time_separates_modes_within_the_noise(rng):
    a, c = np.array([[0.5], [0.6]]), np.array([[1.0], [0.8]])
    u, modes = rng.normal(size=4000), scenes.switching(rng, 2, 4000, "dwell")
    y = respond(a, c, modes, u, rng.normal(0, 0.3, 4000))
    assert error(SwitchedARX(2, 1, 1).fit(u, y), a, c) < 0.02


@pytest.mark.parametrize("u", [np.zeros(1000), np.ones(1000), np.sin(0.3 * np.arange(1000))])
def test_poor_inputs_are_reported(rng, u):
    _, _, a, c, modes = system(0, 2, 1, 3, 1000)
    with pytest.warns(WeakExcitationWarning, match="richer input"):
        model = SwitchedARX(2, 1, 3).fit(u, respond(a, c, modes, u, rng.normal(0, 0.02, 1000)))
    assert model.weak_.all()
    assert model.excitation_.max() < 1e-6


def test_an_output_that_barely_moves():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", WeakExcitationWarning)
        model = SwitchedARX(offset=True).fit(np.arange(200), np.eye(200)[100])
    assert np.flatnonzero(model.outliers_).tolist() == [100]


def test_a_mode_that_never_shows_is_reported():
    u, y, *_ = system(0, 2, length=1000)
    with pytest.warns(WeakExcitationWarning, match=r"\[2\]") as caught:
        model = SwitchedARX(3, 2, 2).fit(u, y)
    assert caught[0].filename == __file__
    assert model.a_.shape == (3, 2)
    assert model.labels_.max() == 1


@pytest.mark.parametrize(("count", "each"), [(1, 1), (250, 1), (77, 5), (9, 40)])
def test_gradient_steps_match_the_reference(rng, count, each):
    X = rng.normal(size=(count, each, 3))
    found = recursion.gradient_steps(recursion.first_coefficients(3, 3), X, 3, 0.7)
    assert_allclose(found, plain.gradient_recursion(X, 3, 0.7), atol=1e-12)


@pytest.mark.parametrize("method", ["auto", "gradient"])
def test_updates_converge_exponentially(rng, method):
    a, c = np.array([[-0.9], [0.7]]), np.array([[0.8], [-1.0]])
    u = rng.normal(size=500)
    y = respond(a, c, rng.integers(2, size=500), u, np.zeros(500))
    model = SwitchedARX(2, 1, 1, method=method)
    errors = np.array([error(model.update(*pair), a, c) for pair in zip(u, y, strict=True)])
    assert (errors[50:] < 10 * 0.955 ** np.arange(50, 500)).all()
    assert_allclose(SwitchedARX(2, 1, 1, method=method).fit(u, y).a_.sum(), -0.2, atol=1e-9)


@pytest.mark.parametrize(("seed", "pattern"), list(enumerate(scenes.PATTERNS)))
def test_streams_keep_labels_in_constant_memory(seed, pattern):
    u, y, a, c, modes = system(seed, 3, 2, 1, pattern=pattern)
    model, labels = SwitchedARX([3, None][seed % 2], 2, 1, memory=300), []
    for block in np.split(np.arange(4000), 80):
        with warnings.catch_warnings():  # of the modes that have yet to show
            warnings.simplefilter("ignore", WeakExcitationWarning)
            labels.append(model.update(1e3 * u[block], 1e3 * y[block]).labels_)
    assert error(model, a, c) < 0.03
    assert np.mean(np.concatenate(labels) == numbers(model, a, c)[modes]) > 0.9
    assert len(pickle.dumps(model)) < 4 * 300 * 4 * 8 + 4000


@pytest.mark.parametrize("method", ["auto", "gradient"])
@pytest.mark.parametrize("nc", [0, 1])
def test_samples_that_wait_give_the_same_results(rng, method, nc):
    u, _, a, c, modes = system(0, 2, 2, nc, 700)
    y = respond(a, c, modes, u, rng.normal(0, 0.02 if nc else 1, 700))
    waiting, direct = (SwitchedARX(2, 2, nc, method=method, memory=100) for _ in range(2))
    for part in np.split(np.arange(700), np.unique(rng.integers(1, 700, 400))):
        which = part[0] if len(part) == 1 else part
        with warnings.catch_warnings(action="ignore", category=WeakExcitationWarning):
            waiting.update(u[which] if nc else None, y[which])
            direct.update(u[None, part] if nc else None, y[None, part])  # this shape never waits
        if rng.random() < 0.2:
            # The factors of a polynomial that has not settled may be numbered differently.
            order = scenes.match(waiting.a_, direct.a_)[0] if method == "gradient" else np.arange(2)
            assert_allclose(waiting.a_[order], direct.a_, atol=1e-9)
            assert_array_equal(waiting.labels_, np.append(order, -1)[direct.labels_[0]])
            assert_array_equal(waiting.outliers_, direct.outliers_[0])
    assert_allclose(np.sort(waiting.excitation_), np.sort(direct.excitation_))


@pytest.mark.parametrize("block", [1, 600])
def test_a_stream_warns_at_the_call_that_crosses_500_rows(block):
    u, y, *_ = system(0, 2, length=1000)
    model = SwitchedARX(3, 2, 2).update(u[:501], y[:501])
    before = pickle.dumps(model)
    with pytest.raises(WeakExcitationWarning):
        model.update(u[501 : 501 + block], y[501 : 501 + block])
    assert pickle.dumps(model) == before
    with pytest.warns(WeakExcitationWarning) as caught:
        model.update(u[501 : 501 + block], y[501 : 501 + block])
    assert caught[0].filename == __file__


def test_a_changed_mode_keeps_its_label(rng):
    u, _, a, c, _ = system(0, 3, 2, 1)
    modes = rng.integers(2, size=4000) * np.repeat([1, 2], 2000)
    y = respond(a, c, modes, u, rng.normal(0, 0.02, 4000))
    model = SwitchedARX(2, 2, 1).fit(u[:2000], y[:2000])
    before = numbers(model, a[:2], c[:2])
    for block in np.split(np.arange(2000, 2100), 10):
        model.update(u[block], y[block])
    assert error(model, a[::2], c[::2]) < 0.03
    assert_array_equal(numbers(model, a[::2], c[::2]), before)


@pytest.mark.parametrize("options", [{}, {"n_modes": 2, "na": 2, "nc": 1, "method": "gradient"}])
@pytest.mark.parametrize("stop", [1, 70])
def test_checkpoints_resume_bit_for_bit(tmp_path, options, stop):
    U, Y = (signal.reshape(3, 120) for signal in system(0, 2, 2, 1, 360)[:2])
    model = SwitchedARX(**options).update(U[:, :stop], Y[:, :stop])
    model.save(tmp_path / "arx.npz")
    copies = SwitchedARX.load(tmp_path / "arx.npz"), pickle.loads(pickle.dumps(model))
    for each in (model, *copies):
        each.update(U[:, stop:], Y[:, stop:])
        assert_array_equal(each.a_, model.a_)
        assert_array_equal(each.labels_, model.labels_)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m, u, y: m.fit(u[1:], y), "same length"),
        (lambda m, u, y: m.update(u[1:], y), "same length"),
        (lambda m, u, y: m.fit([u, u], [y]), "as many"),
        (lambda m, u, y: m.fit(u, y * np.nan), "y contains NaN"),
        (lambda m, u, y: m.update(np.inf, 0.0), "u contains infinity"),
        (lambda m, u, y: m.update(0.0, np.nan), "y contains NaN"),
        (lambda m, u, y: m.update(u[:1], 0.0), "same length"),
        (lambda m, u, y: m.update(1e200, 0.0), "rescale"),
        (lambda m, u, y: m.update(1j, 0.0), "real"),
        (lambda m, u, y: m.update(None, y), "with an input"),
        (lambda m, u, y: m.update([u, u], [y, y]), "1 trajectories"),
        (lambda m, u, y: m.update([], []), "no samples"),
        (lambda m, u, y: m.fit(u[:8], y[:8]), "too few samples"),
        (lambda m, u, y: m.fit(u[:2], y[:2]), "too few"),
        (lambda m, u, y: m.predict(u[:, None], y[:, None]), "last axis"),
        (lambda m, u, y: m.fit(0 * u, 0 * y), "nonzero"),
        (lambda m, u, y: m.fit(None, y), "u is None"),
        (lambda m, u, y: m.simulate(u, y[:1]), "initial"),
        (lambda m, u, y: m.simulate(u, None, m.labels_), "from 0 to 1"),
    ],
)
def test_refusals_leave_the_state(call, words):
    u, y, *_ = system(0, 2, 2, 1, 100, 0)
    model = SwitchedARX(2, 2, 1).fit(u, y)
    before = pickle.dumps(model)
    with pytest.raises((ValueError, TypeError), match=words):
        call(model, u, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "options",
    [
        {"n_modes": 0},
        {"na": 1.5},
        {"na": 0, "nc": 0},
        {"n_modes": 99},
        {"method": "gradient"},
        {"offset": 1},
    ],
)
def test_bad_options(rng, options):
    with pytest.raises((ValueError, TypeError), match=r"must|limits|needs"):
        SwitchedARX(**options).fit(*rng.normal(size=(2, 100)))


def test_before_there_are_enough_samples():
    model = SwitchedARX(2, 1, 1).update(1.0, 2.0)
    assert (model.ready, model.labels_.tolist(), model.a_.tolist()) == (False, [-1], [[0], [0]])
    with pytest.raises(NotFittedError):
        model.simulate(np.ones(5))
    with pytest.raises(ValueError, match="options changed"):
        model.set_params(na=2).update(1.0, 2.0)
    model.reset()
    assert model.update(1.0, 2.0).a_.shape == (2, 2)


def test_simulation_follows_given_modes_or_a_learned_rule(rng):
    u, y = rng.normal(size=3000), np.zeros(3000)
    for t in range(1, 3000):
        y[t] = 0.8 * y[t - 1] + u[t - 1] if y[t - 1] > 0.3 else -0.5 * y[t - 1] + 0.4 * u[t - 1] + 1
    model = SwitchedARX(2, 1, 1, offset=True).fit(u[:2500], y[:2500])
    u, y, modes = u[2500:], y[2500:], rng.integers(2, size=500)
    expected = plain.simulate_arx(model.a_, model.c_, model.offset_, u, y[:1], modes)
    assert_allclose(model.simulate(u, y[:1], modes), expected, atol=1e-12)
    assert_allclose(model.simulate(u, y[:1], model.predict(u, y)), y, atol=1e-9)
    assert np.median(abs(model.simulate(u, y[:1]) - y)) < 1e-3


def test_pick_and_place_beats_one_arx_model(data):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        errors = scenes.pick_and_place_errors(data, SwitchedARX(2, 2, 2, offset=True))
    assert errors["free run"] < 0.85 * errors["one ARX model"]
    assert errors["modes given"] < 0.7 * errors["one ARX model"]


def test_plot_shows_each_mode():
    pytest.importorskip("matplotlib")
    ax = plot_modes([1.0, 2, 3, 4], [-1, 1, 0, 1])
    assert [line.get_ydata().tolist() for line in ax.lines[1:]] == [[3], [2, 4]]
