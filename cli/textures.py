"""``gramstream textures``: colour the dynamic textures of a video."""

from __future__ import annotations

import argparse
from pathlib import Path

from gramstream.cli.frames import Frames, open_frames
from gramstream.cli.options import add_device, output_path, progress
from gramstream.cli.video import video_writer
from gramstream.gpca.plot_video import overlay
from gramstream.gpca.texture_segmenter import TextureSegmenter
from gramstream.gpca.textures import segment_textures
from gramstream.kernels.files import replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("video", type=Path, help="a video, or a folder of images")
    parser.add_argument(
        "-o", "--output", type=Path, help="the overlay (default: NAME_textures.mp4, or .png)"
    )
    parser.add_argument(
        "-n", "--textures", type=int, metavar="N", help="(default: as many as are distinct)"
    )
    parser.add_argument(
        "--still",
        action="store_true",
        help="the regions stay in place: find N (default 2) from all frames, and write a picture",
    )
    parser.add_argument(
        "--memory",
        type=float,
        default=4.0,
        metavar="FRAMES",
        help="over which evidence about moving regions fades (default: 4)",
    )
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    frames = open_frames(args.video, colour=False)
    path = output_path(args.output, args.video, "_textures.png" if args.still else "_textures.mp4")
    found = (_write_picture if args.still else _write_video)(frames, path, args)
    print(f"{found}; wrote {path}")


def _write_video(frames: Frames, path: Path, args: argparse.Namespace) -> str:
    segmenter = TextureSegmenter(args.textures, memory=args.memory, device=args.device)
    count = most = 0
    with (
        video_writer(path, frames.rate, draw=overlay) as write,
        progress(frames, frames.count) as bar,
    ):
        for frame in bar:
            write(frame, segmenter.apply(frame))
            count, most = count + 1, max(most, segmenter.n_textures_)
    return f"frames: {count}; most textures at once: {most}"


def _write_picture(frames: Frames, path: Path, args: argparse.Namespace) -> str:
    from PIL import Image

    if path.suffix.lower() != ".png":
        raise ValueError(f"with --still, the output {path} must end in .png")
    with progress(frames, frames.count) as bar:
        count = 2 if args.textures is None else args.textures
        labels = segment_textures(bar, count, device=args.device)
    with replacing(path) as temporary:
        Image.fromarray(overlay(next(iter(frames)), labels)).save(temporary)
    return f"textures: {labels.max() + 1}"
