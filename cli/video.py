"""Writing video."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from gramstream.kernels.files import replacing

SUFFIXES = (".mp4", ".mkv", ".mov", ".avi")
BEHIND = 3  # frames that may wait for the encoder


@contextmanager
def video_writer(
    path: Path,
    rate: float | None,
    lossless: bool = False,
    draw: Callable[..., np.ndarray] | None = None,
) -> Iterator[Callable[..., None]]:
    """Yield a function that takes a frame, and encodes it as H.264 meanwhile.

    A frame is one or more grey or RGB uint8 panels from left to right, or else the arguments of
    ``draw``; they must not change afterwards. If an error follows some frames, those stay
    playable. If it comes first, no file is touched.
    """
    import av
    from av.video.reformatter import VideoReformatter

    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"the output {path} must end in one of {', '.join(SUFFIXES)}")
    failure: BaseException | None = None
    pending: deque[Future[None]] = deque()
    with replacing(path) as temporary, av.open(str(temporary), "w") as container:
        stream = container.add_stream("libx264", Fraction(rate or 25).limit_denominator(1001))
        codec, reformat = stream.cctx, VideoReformatter().reformat
        codec.options = {"preset": "ultrafast", "crf": "0" if lossless else "18"}

        def encode(*parts: np.ndarray) -> None:
            frame = _joined([draw(*parts)] if draw else parts)
            if not codec.is_open:
                codec.height, codec.width = frame.height, frame.width
                # Half-size chroma plays everywhere, but needs even sizes.
                codec.pix_fmt = "yuv444p" if (frame.height | frame.width) & 1 else "yuv420p"
            frame = reformat(frame, format=codec.pix_fmt, interpolation="POINT")
            container.mux(stream.encode(frame))

        def write(*parts: np.ndarray) -> None:
            if len(pending) == BEHIND:
                pending[0].result()
                pending.popleft()
            pending.append(encoder.submit(encode, *parts))

        with ThreadPoolExecutor(1, "gramstream-write") as encoder:
            try:
                yield write
            except BaseException as error:
                failure = error
        if not pending:
            raise failure or ValueError(f"there are no frames to write to {path}")
        for job in pending:
            job.result()
        container.mux(stream.encode())
    if failure is not None:
        raise failure


def _joined(panels: Sequence[np.ndarray]) -> Any:
    """Return a PyAV frame of the panels. Its ``from_ndarray`` copies twice, and holds the GIL."""
    import av

    rows, width = [p.reshape(len(p), -1) for p in panels], sum(p.shape[1] for p in panels)
    frame: Any = av.VideoFrame(width, len(rows[0]), "gray" if panels[0].ndim == 2 else "rgb24")
    plane = np.frombuffer(frame.planes[0], np.uint8).reshape(frame.height, -1)
    np.concatenate(rows, axis=1, out=plane[:, : sum(row.shape[1] for row in rows)])
    return frame
