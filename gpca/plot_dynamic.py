"""Plots of switched systems and of moving subspaces."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gramstream.dmd.plots import axes_or_new
from gramstream.kernels.places import as_array, to_host

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_modes(y: Any, labels: Any, ax: Axes | None = None) -> Axes:
    """Show one trajectory's output, coloured by the labels of `SwitchedARX`."""
    y, labels = to_host(as_array(y, "y")), to_host(as_array(labels, "labels"))
    if y.ndim != 1 or y.shape != labels.shape:
        raise ValueError(
            f"y and labels must be vectors of one length, not {y.shape}, {labels.shape}"
        )
    ax = axes_or_new(ax)
    ax.plot(y, color="0.8", linewidth=0.8)
    for mode in np.unique(labels[labels >= 0]):
        times = np.flatnonzero(labels == mode)
        ax.plot(times, y[times], ".", color=f"C{mode}", markersize=4, label=f"mode {mode}")
    ax.set(xlabel="sample", ylabel="output")
    if (labels >= 0).any():
        ax.legend(loc="upper right")
    return ax


def plot_turning(history: Sequence[Mapping[int, np.ndarray]], ax: Axes | None = None) -> Axes:
    """Show when each subspace of `DynamicGPCA` lived, and how far it turned from where it began.

    ``history`` holds ``dict(zip(tracker.ids_, tracker.bases_))`` for each step.
    """
    ax, labels = axes_or_new(ax), sorted({label for step in history for label in step})
    for label in labels:
        first = next(step[label] for step in history if label in step)
        angles = np.full(len(history), np.nan)
        for t, step in enumerate(history):
            if label in step:
                cosine = np.linalg.svd(first.T @ step[label], compute_uv=False)[-1]
                angles[t] = np.degrees(np.arccos(min(cosine, 1)))
        ax.plot(angles, color=f"C{label}", label=f"subspace {label}")
    ax.set(xlabel="step", ylabel="angle from the first position (degrees)")
    if labels:
        ax.legend()
    return ax
