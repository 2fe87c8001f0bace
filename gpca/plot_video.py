"""Plots of dynamic textures, their regions, camera motion and shots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gramstream.dmd.plots import axes_or_new
from gramstream.kernels.cpu.paint_labels import tint
from gramstream.kernels.places import as_array, to_host

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gramstream.gpca.dynamic_texture import DynamicTexture

#: Twelve colours of Matplotlib's "tab20", which is slow to import.
_COLOURS = "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 bcbd22 17becf aec7e8 ffbb78 98df8a"


def overlay(frame: Any, labels: Any) -> np.ndarray:
    """Return ``frame`` in grey with a colour for each label, as ``(height, width, 3)`` uint8.

    Frames other than uint8 are stretched to the full range.
    """
    grey, labels = to_host(as_array(frame, "frame")), to_host(as_array(labels, "labels"))
    if labels.ndim != 2 or grey.shape[:2] != labels.shape:
        raise ValueError(f"labels of shape {labels.shape} do not fit a frame of shape {grey.shape}")
    if grey.dtype != np.uint8:
        grey = 255 * ((grey.astype(float) - grey.min()) / (np.ptp(grey.astype(float)) or 1))
    if grey.ndim == 3:
        grey = grey.mean(axis=2)
    colours = np.frombuffer(bytes.fromhex(_COLOURS), np.uint8).reshape(-1, 1, 3)
    table = (0.55 * np.arange(256)[:, None] + 0.45 * colours).astype(np.uint8)
    return tint(np.ascontiguousarray(grey, np.uint8), np.ascontiguousarray(labels, np.int32), table)


def plot_textures(frame: Any, labels: Any, ax: Axes | None = None) -> Axes:
    """Show the labels of `segment_textures` or `TextureSegmenter` over a frame."""
    ax = axes_or_new(ax)
    ax.imshow(overlay(frame, labels))
    ax.set_axis_off()
    return ax


def plot_dynamic_texture(texture: DynamicTexture, ax: Axes | None = None) -> Axes:
    """Show the eigenvalues of a fitted `DynamicTexture`, with the unit circle."""
    ax, circle = axes_or_new(ax), np.exp(1j * np.linspace(0, 2 * np.pi, 200))
    ax.plot(circle.real, circle.imag, color="0.7", linewidth=1)
    ax.scatter(texture.eigenvalues_.real, texture.eigenvalues_.imag, zorder=3)
    ax.set(xlabel="Re λ", ylabel="Im λ", aspect="equal")
    return ax


def plot_flow(flow: np.ndarray, ax: Axes | None = None) -> Axes:
    """Show the position of the picture over time, from the steps of `texture_flow`."""
    ax = axes_or_new(ax)
    ax.plot(np.vstack([[0, 0], np.cumsum(flow, axis=0)]), label=["right", "down"])
    ax.set(xlabel="frame", ylabel="shift (pixels)")
    ax.legend()
    return ax


def plot_shots(novelty: np.ndarray, starts: np.ndarray, ax: Axes | None = None) -> Axes:
    """Show `shot_novelty`, with a mark at each cut of `segment_shots`."""
    ax, cuts = axes_or_new(ax), np.asarray(starts)[1:]
    ax.plot(np.arange(1, len(novelty)), novelty[1:], linewidth=1)
    ax.plot(cuts, novelty[cuts], "v", label="cut")
    ax.set(xlabel="frame", ylabel="novelty", yscale="log")
    ax.legend()
    return ax
