"""Reading frames from a video or a folder of images, ahead of the computation."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
READ_AHEAD = 4


@dataclass(frozen=True)
class Frames:
    """An iterable of upright ``(height, width)`` or RGB frames, as 8-bit or deeper as stored."""

    count: int | None  # as the file declares it
    rate: float | None  # frames a second; a folder has none
    _read: Callable[[], Generator[np.ndarray, None, None]]

    def __iter__(self) -> Iterator[np.ndarray]:
        with closing(self._read()) as frames, ThreadPoolExecutor(1, "gramstream-read") as reader:
            coming = deque(reader.submit(next, frames, None) for _ in range(READ_AHEAD))
            while (frame := coming.popleft().result()) is not None:
                coming.append(reader.submit(next, frames, None))
                yield frame


def open_frames(path: Path, colour: bool) -> Frames:
    """Open a video, or a folder of images in natural order. Damage raises ValueError."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if path.is_dir():
        files = _images_in(path)
        return Frames(len(files), None, lambda: _read_images(files, colour))
    with _open_video(path) as container:
        stream = container.streams.video[0]
        rate = stream.average_rate or stream.guessed_rate
        return Frames(
            stream.frames or None, float(rate) if rate else None, lambda: _read_video(path, colour)
        )


def _images_in(folder: Path) -> list[Path]:
    def natural(file: Path) -> list[Any]:
        parts = re.split(r"(\d+)", file.stem.casefold())
        return [int(part) if i % 2 else part for i, part in enumerate(parts)]

    files = [f for f in folder.iterdir() if f.suffix.lower() in IMAGE_SUFFIXES and f.name[0] != "."]
    if not files:
        raise ValueError(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
    files.sort(key=natural)
    for before, after in zip(files, files[1:], strict=False):  # noqa: RUF007
        if natural(before) == natural(after):
            raise ValueError(f"{before.name} and {after.name} in {folder} claim the same frame")
    return files


def _read_images(files: list[Path], colour: bool) -> Generator[np.ndarray, None, None]:
    from PIL import Image, ImageOps

    shape = None
    for file in files:
        try:
            with Image.open(file) as stored:
                image = ImageOps.exif_transpose(stored)
                deep = image.mode[0] in "IF"  # Pillow would clip these to 8 bits
                frame = np.asarray(image if deep else image.convert("RGB" if colour else "L"))
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(f"cannot read {file}: {error}") from error
        if frame.shape != (shape := shape or frame.shape):
            raise ValueError(f"the frame size changed from {shape} to {frame.shape} at {file}")
        yield np.dstack([frame] * 3) if deep and colour else frame


def _open_video(path: Path) -> Any:
    import av

    try:
        container = av.open(str(path.resolve()), metadata_errors="replace")
    except av.FFmpegError as error:
        raise ValueError(f"cannot read {path} as a video: {error.strerror}") from error
    if not container.streams.video:
        container.close()
        raise ValueError(f"{path} holds no video")
    return container


def _read_video(path: Path, colour: bool) -> Generator[np.ndarray, None, None]:
    import av
    from av.video.reformatter import VideoReformatter

    count, end, reformatter = 0, 0.0, VideoReformatter()
    with _open_video(path) as container:
        stream = container.streams.video[0]
        try:
            for packet in container.demux():
                if packet.pts is not None:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is not stream:
                    continue
                if packet.is_corrupt:
                    raise ValueError(f"{path} is truncated or damaged after {count} frames")
                for frame in packet.decode():
                    deep = frame.format.components[0].bits > 8
                    layout = (("gray", "gray16le"), ("rgb24", "rgb48le"))[colour][deep]
                    pixels = reformatter.reformat(frame, format=layout).to_ndarray()
                    yield np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
                    count += 1
        except av.FFmpegError as error:
            message = f"{path} is truncated or damaged after {count} frames: {error.strerror}"
            raise ValueError(message) from error
        # A file cut between packets decodes cleanly, but ends before its header says.
        rate = float(stream.average_rate or 25)
        declared = max((container.duration or 0) / av.time_base, stream.frames / rate)
        complete = 0 < stream.frames <= count
        if not count or (not complete and 0 < end < declared - max(3 / rate, 0.02 * declared)):
            raise ValueError(f"{path} is truncated: it ends after {count} frames")
