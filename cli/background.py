"""``gramstream background``: remove the background of a video."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from gramstream.cli.frames import open_frames
from gramstream.cli.options import add_device, output_path, progress
from gramstream.cli.video import video_writer
from gramstream.dmd.background import OPTIONS, BackgroundSubtractor

VIEWS = ("side-by-side", "mask", "background", "foreground")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    defaults, switch = BackgroundSubtractor(), argparse.BooleanOptionalAction
    add = parser.add_argument
    add("input", type=Path, help="a video, or a folder of images")
    add("-o", "--output", type=Path, help="the video to write (default: INPUT_VIEW.mp4, here)")
    add(
        "--view",
        choices=VIEWS,
        default=VIEWS[0],
        help="side-by-side, the default, shows the frame, its background and its foreground; "
        "masks are written without loss",
    )
    add("--grey", action="store_true", help="work on brightness alone")
    add(
        "--threshold",
        type=float,
        default=defaults.threshold,
        help="scales every threshold; lower finds fainter objects (default: %(default)s)",
    )
    add("--shadows", action=switch, help="count shadows as background (default: unless --grey)")
    add(
        "--patience",
        type=int,
        default=defaults.patience,
        metavar="FRAMES",
        help="after which an object at rest joins the background (default: %(default)s)",
    )
    add("--periodic", action=switch, default=True, help="model flicker and blinking (default: on)")
    add(
        "--window",
        type=int,
        default=defaults.window,
        metavar="FRAMES",
        help="twice the longest period to model (default: %(default)s)",
    )
    add("--shake", type=int, metavar="PIXELS", help="to cancel (default: 4 to 8, with the size)")
    add(
        "--levels",
        type=float,
        nargs=2,
        metavar=("BLACK", "WHITE"),
        help="the range of values in use (default: found from the frames)",
    )
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    """Write one view of every frame, holding only a few frames at a time."""
    subtractor = BackgroundSubtractor(**{name: getattr(args, name) for name in OPTIONS})
    frames = open_frames(args.input, colour=not args.grey)
    output = output_path(args.output, args.input, f"_{args.view}.mp4")
    with (
        video_writer(output, frames.rate, lossless=args.view == "mask") as write,
        progress(frames, frames.count) as bar,
    ):
        for frame in bar:
            write(*_panels(args.view, subtractor, frame))
    print(f"wrote {subtractor.count} frames to {output}")


def _panels(view: str, subtractor: BackgroundSubtractor, frame: np.ndarray) -> list[np.ndarray]:
    mask = subtractor.apply(frame)
    if view == "mask":
        return [mask]
    if view == "side-by-side":
        pictures = [frame, subtractor.background, subtractor.foreground]
    else:
        pictures = [getattr(subtractor, view)]
    return [_in_bytes(picture, *subtractor.levels_used) for picture in pictures]


def _in_bytes(picture: np.ndarray, black: float, white: float) -> np.ndarray:
    if picture.dtype == np.uint8 and (black, white) == (0, 255):
        return picture
    scaled = (picture.astype(np.float32) - black) * (255 / (white - black))
    return np.clip(scaled + 0.5, 0, 255).astype(np.uint8)
