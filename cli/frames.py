"""Reading frames from a video or a folder of images, ahead of the computation."""

from __future__ import annotations

import functools
import itertools
import math
import os
import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
#: Frames that are decoded ahead of their use: as many as fit in these bytes, within these bounds.
AHEAD_BYTES, AHEAD_LEAST, AHEAD_MOST = 1 << 24, 4, 64
Item: TypeAlias = tuple[int, np.ndarray]


@dataclass(frozen=True)
class Frames:
    """An iterable of upright ``(height, width)`` or RGB frames, as 8-bit or deeper as stored."""

    count: int | None  # as the file declares it
    rate: float | None  # frames a second; a folder has none
    #: Yields each frame with the count missing before it, by timestamps or file numbers.
    with_gaps: Callable[[], Iterator[Item]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (frame for _, frame in self.with_gaps())


def open_frames(path: Path, colour: bool) -> Frames:
    """Open a video, or a folder of images in natural order. Damage raises ValueError."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if path.is_dir():
        files = _images_in(path)
        return Frames(len(files), None, lambda: _read_images(files, colour))
    with _open_video(path) as container:
        count, rate = container.streams.video[0].frames, _frame_rate(container)
    return Frames(count or None, rate, lambda: _read_video(path, colour, rate or 25))


def _ahead(jobs: Iterator[Callable[[], Item | None]], threads: int) -> Iterator[Item]:
    """Yield the jobs' results up to the first None, while other threads do the next jobs."""
    pool = ThreadPoolExecutor(threads, "gramstream-read")
    try:
        coming = deque(map(pool.submit, itertools.islice(jobs, AHEAD_LEAST)))
        while coming and (item := coming.popleft().result()) is not None:
            ahead = min(max(AHEAD_BYTES // item[1].nbytes, AHEAD_LEAST), AHEAD_MOST)
            coming.extend(map(pool.submit, itertools.islice(jobs, max(ahead - len(coming), 0))))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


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


def _missing_files(files: list[Path]) -> list[int]:
    """Return the count missing before each file, if the names differ only in a regular number."""
    names = [re.fullmatch(r"(.*?)(\d+)(\D*)", file.stem.casefold()) for file in files]
    found = [name for name in names if name]
    if len(found) == len(files) > 2 and len({(name[1], name[3]) for name in found}) == 1:
        steps = np.diff(np.array([int(name[2]) for name in found], object))
        if not (steps % steps.min()).any() and np.median(steps) == steps.min():
            return [0, *(steps // steps.min() - 1)]
    return [0] * len(files)


def _read_images(files: list[Path], colour: bool) -> Iterator[Item]:
    pairs = zip(_missing_files(files), files, strict=True)
    jobs, shape = (functools.partial(_read_image, *pair, colour) for pair in pairs), None
    for file, (missing, frame) in zip(files, _ahead(jobs, os.cpu_count() or 1), strict=True):
        if frame.shape != (shape := shape or frame.shape):
            raise ValueError(f"the frame size changed from {shape} to {frame.shape} at {file}")
        yield missing, frame


def _read_image(missing: int, file: Path, colour: bool) -> Item:
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as image:
            ImageOps.exif_transpose(image, in_place=True)
            deep = image.mode[0] in "IF"  # Pillow would clip these to 8 bits
            frame = np.asarray(image if deep else image.convert("RGB" if colour else "L"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read {file}: {error}") from error
    return missing, np.dstack([frame] * 3) if deep and colour else frame


@contextmanager
def _open_video(path: Path) -> Iterator[Any]:
    import av

    try:
        with av.open(str(path.resolve())) as container:
            if not container.streams.video:
                raise ValueError(f"{path} holds no video")
            if container.format.name == "tty":  # FFmpeg would film the text as it scrolls by
                raise ValueError(f"cannot read {path} as a video: it is text")
            yield container
    except av.FFmpegError as error:
        raise ValueError(f"cannot read {path} as a video: {error.strerror}") from error


def _frame_rate(container: Any) -> float | None:
    """Return the declared rate that the first timestamps bear out, or else their own."""
    stream = container.streams.video[0]
    rates = [float(rate) for rate in (stream.guessed_rate, stream.average_rate) if rate]
    packets = itertools.islice(container.demux(stream), 64)
    times = sorted({float(p.pts * p.time_base) for p in packets if p.pts is not None})
    if len(times) > 2:
        step = float(np.median(np.diff(times)))
        rates = [*(rate for rate in rates if abs(rate * step - 1) < 0.1), 1 / step]
    return rates[0] if rates else None


def _read_video(path: Path, colour: bool, rate: float) -> Iterator[Item]:
    with closing(_decode(path, colour, rate)) as frames:
        yield from _ahead(itertools.repeat(functools.partial(next, frames, None)), 1)


def _decode(path: Path, colour: bool, rate: float) -> Generator[Item, None, None]:
    import av
    from av.video.reformatter import VideoReformatter

    count, end, last, reformatter = 0, 0.0, None, VideoReformatter()
    newest = latest = -math.inf  # the times of packets, and of frames
    with _open_video(path) as container:
        stream = container.streams.video[0]
        # By default only slices share threads, and most files have one.
        stream.cctx.thread_type = "AUTO"
        try:
            for packet in container.demux():
                if packet.pts is not None:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is not stream:
                    continue
                if packet.is_corrupt:
                    raise ValueError(f"{path} is truncated or damaged after {count} frames")
                if packet.pts is not None and packet.size and not packet.is_discard:
                    newest = max(newest, float(packet.pts * packet.time_base))
                for frame in packet.decode():
                    steps = 1 if None in (last, frame.time) else round((frame.time - last) * rate)
                    yield max(steps - 1, 0), _upright(frame, reformatter, colour)
                    count, last = count + 1, frame.time
                    latest = max(latest, math.inf if last is None else last)
        except av.FFmpegError as error:
            message = f"{path} is truncated or damaged after {count} frames: {error.strerror}"
            raise ValueError(message) from error
        if newest > latest + 0.75 / rate:  # PyAV drops an error among the threads' last frames
            raise ValueError(f"{path} is truncated or damaged after {count} frames")
        # A file cut between packets decodes cleanly, but ends before its header says.
        declared = max(
            (container.duration or 0) / av.time_base,
            stream.frames / float(stream.average_rate or rate),
        )
        complete = 0 < stream.frames <= count
        if not count or (not complete and 0 < end < declared - max(3 / rate, 0.02 * declared)):
            raise ValueError(f"{path} is truncated: it ends after {count} frames")


def _upright(frame: Any, reformatter: Any, colour: bool) -> np.ndarray:
    deep = frame.format.components[0].bits > 8
    layout = (("gray", "gray16le"), ("rgb24", "rgb48le"))[colour][deep]
    pixels = reformatter.reformat(frame, format=layout).to_ndarray()
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
