"""``gramstream shots``: list the shots of a video."""

from __future__ import annotations

import argparse
from pathlib import Path

from gramstream.cli.frames import open_frames
from gramstream.cli.options import add_device, output_path, progress
from gramstream.cli.pictures import new_figure, save_figure
from gramstream.gpca.plot_video import plot_shots
from gramstream.gpca.shots import THRESHOLD, find_cuts, shot_novelty
from gramstream.kernels.checks import positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("video", type=Path, help="a video, or a folder of images")
    parser.add_argument(
        "--threshold",
        type=float,
        default=THRESHOLD,
        help="how many times a cut exceeds the usual change around it (default: %(default)s)",
    )
    parser.add_argument("--plot", type=Path, metavar="PICTURE", help="also draw the evidence")
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    """Print each shot's first frame, and its time at the mean frame rate, one shot a line."""
    threshold = positive(args.threshold, "--threshold")
    frames = open_frames(args.video, colour=False)
    picture = args.plot and output_path(args.plot, args.video, "")
    with progress(frames, frames.count) as bar:
        novelty = shot_novelty(bar, device=args.device)
    starts = find_cuts(novelty, threshold)
    for start in starts:
        print(f"{start}\t{start / frames.rate:.3f}" if frames.rate else start)
    if picture:
        figure = new_figure(9, 3.5, args.video.name)
        plot_shots(novelty, starts, figure.subplots())
        save_figure(figure, picture)
