"""``gramstream demo``: stream a generated scene, and write a picture of what was found."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gramstream.cli.options import add_device, output_path, progress
from gramstream.cli.pictures import new_figure, save_figure
from gramstream.dmd import BackgroundSubtractor, StreamingDMD
from gramstream.dmd.plots import plot_eigenvalues, plot_modes, plot_spectrum

HEIGHT, WIDTH, RATE, FRAMES = 240, 320, 30, 300
RIPPLE_HZ, LAMP_HZ = 2.0, 5.5


def scene(walker: bool) -> Iterator[np.ndarray]:
    """Yield noisy grey frames: a gradient, ripples, a flickering lamp, and perhaps a walker."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:HEIGHT, :WIDTH]
    radius = np.hypot(x - 100, y - 150)
    ripples = 22 * np.exp(-((radius / 75) ** 2) - 0.3j * radius)
    lamp = 40 * np.exp(-(np.hypot(x - 250, y - 60) ** 2) / 900)
    for t in np.arange(FRAMES) / RATE:
        frame = 80 + 0.25 * x + 0.1 * y + rng.normal(0, 2, x.shape)
        frame += (ripples * np.exp(2j * np.pi * RIPPLE_HZ * t)).real
        frame += lamp * np.sin(2 * np.pi * LAMP_HZ * t)
        if walker:
            frame[np.hypot((x - 45 * (t - 6)) / 18, (y - 130) / 45) < 1] = 25
        yield frame.astype(np.uint8)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, help="the picture (default: demo.png)")
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    output = output_path(args.output, Path("demo"), ".png")
    print("A first run compiles the kernels, and later ones load them from the cache.")
    frames = list(scene(walker=False))
    stream = StreamingDMD(80, 5, 1 / RATE, device=args.device)
    for frame in progress(frames[: FRAMES // 2], FRAMES // 2, "filling the window"):
        if stream.update(frame).ready:
            _ = stream.eigs
    started = time.perf_counter()
    for frame in frames[FRAMES // 2 :]:
        frequency = stream.update(frame).frequency
    rate = (FRAMES - FRAMES // 2) / (time.perf_counter() - started)
    found = " and ".join(f"{f:.3f}" for f in np.sort(frequency[frequency > 0]))
    print(f"DMD on {stream.device}, {WIDTH}x{HEIGHT}: {rate:,.0f} frames a second")
    print(f"found {found} Hz; the scene has {RIPPLE_HZ} and {LAMP_HZ} Hz")

    subtractor = BackgroundSubtractor(device=args.device)
    for frame in progress(scene(walker=True), FRAMES, "removing the background"):
        mask = subtractor.apply(frame)

    figure = new_figure(11, 8.5)
    top, middle, bottom = figure.subfigures(3, squeeze=False).ravel()
    circle, spectrum = top.subplots(1, 2, width_ratios=[1, 2])
    plot_eigenvalues(stream, circle)
    plot_spectrum(stream, spectrum)
    plot_modes(stream, 3, figure=middle)
    pictures = {"A walker crosses": frame, "Background": subtractor.background, "Mask": mask}
    for ax, (title, picture) in zip(bottom.subplots(1, 3), pictures.items(), strict=True):
        ax.imshow(picture, cmap="gray", vmin=0, vmax=255)
        ax.set(title=title, xticks=[], yticks=[])
    save_figure(figure, output)
    print(f"wrote {output}")
