"""Plots of a DMD's results. They need Matplotlib, from the extra ``plot``."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gramstream.dmd.results import Results
from gramstream.dmd.tracking import Tracks
from gramstream.kernels.blocks import is_dask
from gramstream.kernels.checks import integer
from gramstream.kernels.places import as_array, to_host

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase


def _pyplot() -> Any:
    import matplotlib.pyplot

    return matplotlib.pyplot


def axes_or_new(ax: Axes | None) -> Axes:
    """Return ``ax``, or the axes of a new figure."""
    return _pyplot().subplots(layout="constrained")[1] if ax is None else ax


def plot_eigenvalues(fit: Results, ax: Axes | None = None) -> Axes:
    """Draw the eigenvalues against the unit circle, larger for a larger amplitude."""
    ax, eigs, sizes = axes_or_new(ax), fit.eigs, np.abs(fit.amplitudes)
    circle = np.exp(2j * np.pi * np.linspace(0, 1, 361))
    ax.plot(circle.real, circle.imag, color="0.7", linewidth=1)
    share = sizes / (sizes.max(initial=0) or 1)
    ax.scatter(eigs.real, eigs.imag, 15 + 90 * share**0.5, alpha=0.75, zorder=3)
    ax.set(xlabel="Re λ", ylabel="Im λ", title="Eigenvalues", aspect="equal")
    return ax


def plot_spectrum(fit: Results, ax: Axes | None = None) -> Axes:
    """Draw each mode's amplitude over its frequency; one of each conjugate pair."""
    from matplotlib.ticker import LogFormatter

    ax, shown = axes_or_new(ax), _distinct(fit)
    shown = shown[fit.amplitudes[shown] != 0]
    frequency, sizes = fit.frequency[shown], np.abs(fit.amplitudes[shown])
    if len(shown):
        ax.vlines(frequency, sizes.min() / 3, sizes)
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")  # the default starts a TeX parser, for 0.1 s
        ax.yaxis.set_minor_formatter(LogFormatter())
    ax.plot(frequency, sizes, "o")
    ax.set(xlabel="Frequency (cycles per unit of time)", ylabel="Amplitude", title="Spectrum")
    return ax


def plot_modes(
    fit: Results,
    count: int = 4,
    shape: tuple[int, ...] | None = None,
    figure: FigureBase | None = None,
) -> FigureBase:
    """Draw the real parts of the strongest modes; one of each conjugate pair.

    Snapshots of ``shape``, by default their own, are drawn as images if they have two axes, or
    three of which the last is averaged; others are drawn as curves.
    """
    shown = _distinct(fit)[: integer(count, "count")]
    shape = tuple(n for n in (fit.snapshot_shape if shape is None else shape) if n > 1) or (1,)
    if math.prod(shape) != math.prod(fit.snapshot_shape):
        raise ValueError(f"shape {shape} does not fit snapshots of shape {fit.snapshot_shape}")
    modes = fit.modes
    modes = modes.compute() if is_dask(modes) else modes
    modes = modes if isinstance(modes, np.ndarray) else to_host(as_array(modes, "modes"))
    if figure is None:
        figure = _pyplot().figure(figsize=(3.2 * max(len(shown), 1), 3), layout="constrained")
    for position, index in enumerate(shown):
        ax, mode = figure.add_subplot(1, len(shown), position + 1), modes[:, index].real
        if len(shape) in (2, 3):
            image = mode.reshape(*shape[:2], -1).mean(axis=2)
            limit = np.abs(image).max() or 1
            ax.imshow(image, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation_stage="data")
            ax.set(xticks=[], yticks=[])
        else:
            ax.plot(*_outline(mode), marker="o" if len(mode) < 30 else None)
        title = f"frequency {fit.frequency[index]:.3g}\ngrowth {fit.growth_rate[index]:.2g}"
        ax.set_title(title, fontsize="medium")
    return figure


def plot_tracks(
    tracks: Tracks, ax: Axes | None = None, value: str = "frequency", count: int = 6
) -> Axes:
    """Draw ``"frequency"``, ``"growth_rate"`` or ``"strength"`` of the strongest tracks in time."""
    if value not in ("frequency", "growth_rate", "strength"):
        raise ValueError(f'value must be "frequency", "growth_rate" or "strength", not {value!r}')
    ax = axes_or_new(ax)
    ax.plot(tracks.time, getattr(tracks, value)[:, : integer(count, "count")], ".-", markersize=2)
    ax.set(xlabel="Time", ylabel=value.replace("_", " ").capitalize(), title="Tracks")
    return ax


def _outline(curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of a curve. Of a long one only its extremes show, and draw far faster."""
    step = len(curve) // 1000
    if step < 4:
        return np.arange(len(curve)), curve
    starts, values = np.arange(0, len(curve), step), np.ma.filled(curve, np.nan)
    extremes = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    return starts.repeat(2), np.column_stack(extremes).ravel()


def _distinct(fit: Results) -> np.ndarray:
    """Return the modes that are not the conjugate of the one before."""
    eigs = fit.eigs
    repeats = np.zeros(len(eigs), bool)
    repeats[1:] = (eigs[1:] == eigs[:-1].conj()) & (eigs[1:].imag < 0)
    return np.flatnonzero(~repeats)
