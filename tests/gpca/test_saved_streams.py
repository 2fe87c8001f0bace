"""Version-1 checkpoints of the streams in `gramstream.gpca`, which must always open.

Each file was saved after the first half of the data that its test makes.
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramstream.gpca import DynamicGPCA, SwitchedARX, TextureSegmenter

FILES = Path(__file__).parents[1] / "kernels" / "checkpoints"


def turning_lines(step, speed):
    angles = np.repeat([0.3, 1.4], [20, 10]) + speed * step
    return np.linspace(1, 2, 30)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def switched_signals():
    u, y = np.sin(0.7 * np.arange(120) ** 2), np.zeros(120)
    for t in range(1, 120):
        a, c = (-0.9, 0.8) if t % 7 < 5 else (0.7, -1.0)
        y[t] = a * y[t - 1] + c * u[t - 1]
    return u, y


def two_speeds(t):
    phase = 0.7 * np.arange(12 * 20).reshape(12, 20) ** 2
    return np.sin(phase + np.repeat([0.4, 1.2], 10) * t)


@pytest.mark.parametrize(("method", "speed"), [("auto", 0.01), ("gradient", 0)])
def test_dynamic_gpca(method, speed):
    tracker = DynamicGPCA.load(FILES / f"dynamic_gpca_{method}_v1.npz")
    labels = tracker.labels_
    assert (tracker.method, tracker.n_steps_, tracker.n_subspaces_) == (method, 4, 2)
    for step in range(4, 8):
        tracker.partial_fit(X := turning_lines(step, speed))
    assert_array_equal(tracker.labels_, labels)
    whole = DynamicGPCA(**tracker.get_params())
    for step in range(8):
        whole.partial_fit(turning_lines(step, speed))
    assert_allclose(tracker.transform(X), whole.transform(X), atol=1e-6)


def test_switched_arx():
    model, (u, y) = SwitchedARX.load(FILES / "switched_arx_v1.npz"), switched_signals()
    model.update(u[60:], y[60:])
    assert_allclose(np.hstack([model.a_, model.c_]), [[-0.9, 0.8], [0.7, -1.0]])
    assert_array_equal(model.labels_, np.arange(60, 120) % 7 >= 5)


def test_texture_segmenter():
    segmenter = TextureSegmenter.load(FILES / "texture_segmenter_v1.npz")
    assert segmenter.n_textures_ == 2
    for t in range(12, 24):
        labels = segmenter.apply(two_speeds(t))
        assert abs(labels[:, :8].mean() - labels[:, 12:].mean()) == 1
