"""Writing video."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from gramstream.kernels.files import replacing

SUFFIXES = (".mp4", ".mkv", ".mov", ".avi")


@contextmanager
def video_writer(
    path: Path, rate: float | None, lossless: bool = False
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that takes grey or RGB uint8 frames, and encodes them as H.264 meanwhile.

    If an error follows some frames, those stay playable. If it comes first, no file is touched.
    """
    import av

    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"the output {path} must end in one of {', '.join(SUFFIXES)}")
    failure: BaseException | None = None
    last: Future[None] | None = None
    with replacing(path) as temporary, av.open(str(temporary), "w") as container:
        stream: Any = container.add_stream("libx264", Fraction(rate or 25).limit_denominator(1001))
        stream.options = {"preset": "ultrafast", "crf": "0" if lossless else "18"}

        def encode(pixels: np.ndarray) -> None:
            frame = av.VideoFrame.from_ndarray(pixels, "gray" if pixels.ndim == 2 else "rgb24")
            container.mux(stream.encode(frame))

        def write(pixels: np.ndarray) -> None:
            nonlocal last
            if last is None:
                stream.height, stream.width = pixels.shape[:2]
                # Half-size chroma plays everywhere, but needs even sizes.
                stream.pix_fmt = "yuv444p" if (stream.height | stream.width) & 1 else "yuv420p"
            else:
                last.result()
            last = encoder.submit(encode, np.array(pixels, order="C"))

        with ThreadPoolExecutor(1, "gramstream-write") as encoder:
            try:
                yield write
            except BaseException as error:
                failure = error
        if last is None:
            raise failure or ValueError(f"there are no frames to write to {path}")
        last.result()
        container.mux(stream.encode())
    if failure is not None:
        raise failure
