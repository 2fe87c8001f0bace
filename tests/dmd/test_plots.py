"""The plots draw the results that they are given."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gramstream.dmd import DMD, StreamingDMD, plots, track

Figure = pytest.importorskip("matplotlib.figure").Figure


def test_each_plot_shows_its_values(waves):
    X = waves([np.exp(0.3j), 0.9], 12)
    fit = DMD().fit(X.reshape(3, 4, -1), -1)
    circle, spectrum, lines = Figure().subplots(3)
    assert_allclose(
        plots.plot_eigenvalues(fit, circle).collections[0].get_offsets() @ [1, 1j], fit.eigs
    )
    assert_allclose(
        sorted(plots.plot_spectrum(fit, spectrum).lines[0].get_xdata()), [0, 0.3 / 2 / np.pi]
    )
    pictures = plots.plot_modes(fit, figure=Figure()).axes
    assert len(pictures) == 2
    assert_allclose(pictures[0].images[0].get_array().ravel(), fit.modes[:, 0].real)
    tracks = track(StreamingDMD(10).scan(X, 1))
    assert_allclose(plots.plot_tracks(tracks, lines).lines[0].get_ydata(), tracks.frequency[:, 0])


def test_empty_results_draw_empty_plots():
    fit = DMD().fit(np.zeros((4, 5)))
    assert not len(plots.plot_spectrum(fit, Figure().subplots()).lines[0].get_xdata())
    assert not plots.plot_modes(fit, figure=Figure()).axes


def test_a_long_curve_keeps_its_extremes():
    shape = np.sin(0.01 * np.arange(50_001))
    shape[[777, -1]] = 9, -7
    fit = DMD().fit(np.outer(shape, 0.9 ** np.arange(4)))
    drawn, mode = plots.plot_modes(fit).axes[0].lines[0].get_ydata(), fit.modes.real
    assert len(drawn) < 2100
    assert (drawn.min(), drawn.max()) == (mode.min(), mode.max())
