"""Plots of clustered points and of tracks. Each takes an optional ``ax``, and returns it."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from sklearn.utils.validation import check_is_fitted

from gramstream.gpca.estimator import GPCA
from gramstream.gpca.subspaces.algebra import principal_axes
from gramstream.kernels.blocks import Blocks
from gramstream.kernels.subspaces import assign

MAX_POINTS = 3000
GREY = "0.6"


def plot_subspaces(model: GPCA, X: Any, ax: Any = None) -> Any:
    """Draw up to 3,000 rows of ``X`` in the colours of a fitted ``model``'s subspaces.

    Points of more than three dimensions are shown on their principal axes, and a 2-D ``ax`` shows
    two. Lines and planes are drawn where they are thinner than the view. Outliers are grey.

    >>> from gramstream.gpca.datasets import make_subspaces
    >>> X = make_subspaces(3, [2, 1])[0]
    >>> plot_subspaces(GPCA(2).fit(X), X).name
    '3d'
    """
    check_is_fitted(model)
    blocks = Blocks(X)
    if len(blocks.shape) != 2 or blocks.shape[1] != model.n_features_in_ or not blocks.shape[0]:
        raise ValueError(f"X must have shape (points, {model.n_features_in_}), not {blocks.shape}")
    length, dimension = blocks.shape
    chosen = np.linspace(0, length - 1, min(length, MAX_POINTS)).astype(int)
    rows = blocks.take(chosen).astype(float)
    if ax is None:
        ax = plt.figure().add_subplot(projection="3d" if dimension > 2 else None)
    shown = 3 if ax.name == "3d" else 2
    labels, _, outliers = assign(rows, model.bases_, model.offsets_, model.limits_)
    view, name = np.eye(dimension, shown), "x"
    if dimension > shown:
        axes = principal_axes((rows - rows.mean(axis=0) * model.affine) * ~outliers[:, None])[1]
        view[:, : axes.shape[1]], name = axes[:, :shown], "principal axis "
    for k, (basis, offset) in enumerate(zip(model.bases_, model.offsets_, strict=True)):
        mine, colour = rows[(labels == k) & ~outliers], f"C{k}"
        ax.scatter(*(mine @ view).T, s=6, color=colour, label=f"{k}: dimension {basis.shape[1]}")
        if len(mine) and basis.shape[1] < shown:
            low, high = np.quantile((mine - offset) @ basis, [0.01, 0.99], axis=0)
            corners = np.stack(np.meshgrid(*zip(low, high, strict=True)), axis=-1)
            outline = np.moveaxis((corners @ basis.T + offset) @ view, -1, 0)
            if basis.shape[1] == 1:
                ax.plot(*outline, color=colour, linewidth=1)
            else:
                ax.plot_surface(*outline, color=colour, alpha=0.15, shade=False)
    if outliers.any():
        ax.scatter(*(rows[outliers] @ view).T, s=6, color=GREY, marker="x", label="outliers")
    ax.set(**{f"{axis}label": f"{name}{i + 1}" for i, axis in enumerate("xyz"[:shown])})
    ax.legend(fontsize="small", loc="upper left")
    return ax


def plot_tracks(tracks: Any, labels: Any, ax: Any = None) -> Any:
    """Draw ``(points, frames, 2)`` tracks in their motions' colours, with a dot where each ends.

    The axes are an image's, and tracks labelled -1 are grey.

    >>> from gramstream.gpca.datasets import make_tracks
    >>> bool(plot_tracks(*make_tracks()).yaxis_inverted())
    True
    """
    tracks, labels = np.ma.filled(np.ma.asarray(tracks, float), np.nan), np.asarray(labels)
    if tracks.ndim != 3 or tracks.shape[2] != 2 or labels.shape != tracks.shape[:1]:
        raise ValueError(
            "need tracks of shape (points, frames, 2) and one label each, "
            f"not {tracks.shape} and {labels.shape}"
        )
    ax = plt.figure().add_subplot() if ax is None else ax
    for k in np.unique(labels):
        mine = tracks[labels == k][:MAX_POINTS]
        colour, name = (GREY, "unusable") if k < 0 else (f"C{int(k)}", f"motion {k}")
        ax.add_collection(LineCollection(list(mine), colors=colour, linewidths=0.6, alpha=0.6))
        last = -1 - np.isfinite(mine[:, ::-1]).all(axis=2).argmax(axis=1)
        ax.scatter(*mine[np.arange(len(mine)), last].T, s=8, color=colour, label=name)
    ax.yaxis.set_inverted(True)
    ax.set(aspect="equal", xlabel="x (pixels)", ylabel="y (pixels)")
    ax.legend(fontsize="small", loc="upper left")
    return ax
