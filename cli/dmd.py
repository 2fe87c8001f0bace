"""``gramstream dmd``: the DMD of a video, an image folder or an array file."""

from __future__ import annotations

import argparse
import itertools
import math
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from gramstream.cli.arrays import ARRAY_SUFFIXES, pick_array, read_arrays, write_arrays
from gramstream.cli.frames import Frames, open_frames
from gramstream.cli.options import add_device, output_path, progress
from gramstream.cli.pictures import new_figure, save_figure
from gramstream.dmd import DMD, Spectrum, StreamingDMD
from gramstream.dmd.layout import moved
from gramstream.dmd.plots import plot_eigenvalues, plot_modes, plot_spectrum
from gramstream.dmd.results import Results

WINDOW = 80
PER_WINDOW = ("eigs", "amplitudes", "frequency", "growth_rate", "singular_values")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, help="a video, a folder of images, or a .npy, .npz or .mat file")
    add(
        "-o",
        "--output",
        type=Path,
        help="the results (default: NAME_dmd.npz); the plot is beside them, as .png",
    )
    add(
        "--window",
        type=int,
        help=f"snapshots in a window (default: {WINDOW}, or all if there are fewer)",
    )
    add("--batch", action="store_true", help="one fit of all the snapshots of an array file")
    add(
        "--rank",
        type=_count_or("auto", "full"),
        default=10,
        help="a number, auto or full (default: 10)",
    )
    add("--delays", type=_count_or("auto"), default="auto", help="a number or auto (default: auto)")
    add(
        "--dt",
        type=float,
        help="time between snapshots (default: the frame rate's, the file's dt, or 1)",
    )
    add("--time-axis", type=int, help="an array's time axis (default: the last of a matrix)")
    add("--key", help="the array to read from a .npz or .mat file")
    add("--colour", "--color", action="store_true", help="keep the three colours of frames")
    add_device(parser)


def _count_or(*words: str) -> Any:
    def count(text: str) -> int | str:
        return text if text in words else int(text)

    return count


def run(args: argparse.Namespace) -> None:
    output = output_path(args.output, args.input, "_dmd.npz")
    if output.suffix.lower() != ".npz":
        raise ValueError(f"the output {output} must end in .npz")
    picture = output_path(output.with_suffix(".png"), args.input, "")
    is_array = args.input.suffix.lower() in ARRAY_SUFFIXES and not args.input.is_dir()
    if args.batch and (args.window is not None or not is_array):
        raise ValueError("--batch takes an array file, and no --window")
    snapshots, total, dt = _open_array(args) if is_array else _open_frames(args)
    options: dict[str, Any] = {"delays": args.delays, "device": args.device}
    options |= {
        "rank": None if args.rank == "full" else args.rank,
        "dt": dt if args.dt is None else args.dt,
    }

    started = time.perf_counter()
    fit: Results
    if args.batch:
        with progress(None, 100, "dmd", "%") as bar:

            def report(done: int, total: int) -> None:
                bar.update(100 * done // total - bar.n)

            fit = DMD(**options).fit(snapshots, 0, progress=report)
        count, device = len(snapshots), "cuda" if args.device == "cuda" else "cpu"
        windows = _tabulate([_row(fit, (count - 1) * fit.dt)])
    else:
        fit = stream = StreamingDMD(_window(args.window, total), **options)
        windows = _tabulate(_row(s, s.time) for s in _scan(stream, snapshots, total))
        count, device = stream.count, stream.device
        if not stream.ready:
            raise ValueError(f"{args.input} has only {count} snapshots; pass a smaller --window")
    rate = count / (time.perf_counter() - started)

    figure = summary(fit, windows, args.input.resolve().name)
    modes = fit.modes.reshape(*fit.snapshot_shape, len(fit.eigs))
    with ThreadPoolExecutor(1, "gramstream-write") as writer:
        arrays = windows | {"modes": modes, "dt": fit.dt, "delays": fit.delays_used}
        written = writer.submit(write_arrays, output, **arrays)
        save_figure(figure, picture)
        written.result()
    print(
        f"{count} snapshots of shape {fit.snapshot_shape} on {device}: {rate:,.0f} frames a second"
    )
    print(f"{len(windows['time'])} window(s), dt {fit.dt:g}, delays {fit.delays_used}; the last:")
    print(f"{'frequency':>12}{'growth rate':>14}{'amplitude':>12}")
    for row in itertools.islice(
        zip(fit.frequency, fit.growth_rate, abs(fit.amplitudes), strict=True), 10
    ):
        print("{:12.5g}{:14.4g}{:12.4g}".format(*row))
    print(f"wrote {output} and {picture}")


def _open_frames(args: argparse.Namespace) -> tuple[Any, int | None, float]:
    if args.key is not None or args.time_axis is not None:
        raise ValueError("--key and --time-axis are for .npy, .npz and .mat files")
    try:
        frames = open_frames(args.input, args.colour)
    except ValueError as error:
        raise ValueError(f"{error}; arrays are read from {', '.join(ARRAY_SUFFIXES)}") from error
    return frames, frames.count, 1 / (frames.rate or 1)


def _open_array(args: argparse.Namespace) -> tuple[Any, int, float]:
    """Return the file's snapshots with time first, their number, and its time step."""
    arrays = read_arrays(args.input)
    array, axis = pick_array(args.input, arrays, args.key), args.time_axis
    if axis is None:
        long = [i for i, n in enumerate(array.shape) if n > 1]
        if len(long) > 1 and array.ndim > 2:
            raise ValueError(f"say with --time-axis which axis of shape {array.shape} is time")
        axis = long[-1] if long else 0  # MATLAB saves one channel as a row or a column
    if not -array.ndim <= axis < array.ndim:
        raise ValueError(f"--time-axis {axis} is not an axis of shape {array.shape}")
    print(f"axis {axis % array.ndim} of shape {array.shape} is time", file=sys.stderr)
    step = arrays.get("dt", np.ones(1))
    if step.size != 1 and args.dt is None:
        raise ValueError(f"dt in {args.input} is not one number; pass --dt")
    return moved(array, axis % array.ndim, 0), array.shape[axis], float(step.real.flat[0])


def _window(given: int | None, total: int | None) -> int:
    if total is not None and total < max(given or 0, 2):
        raise ValueError(
            f"a window needs {max(given or 0, 2)} snapshots, but the input has {total}"
        )
    return min(WINDOW, total or WINDOW) if given is None else given


def _scan(stream: StreamingDMD, snapshots: Any, total: int | None) -> Iterable[Spectrum]:
    with progress(None, total, "dmd") as bar:
        source = _marking_gaps(stream, snapshots) if isinstance(snapshots, Frames) else snapshots
        for spectrum in stream.scan(source, 0):
            bar.set_description(f"dmd on {stream.device}", refresh=False)
            bar.update(stream.count - bar.n)
            yield spectrum


def _marking_gaps(stream: StreamingDMD, frames: Frames) -> Iterable[np.ndarray]:
    total = 0
    for missing, frame in frames.with_gaps():
        if missing:
            stream.skip(missing)
            total += missing
        yield frame
    if total:
        print(f"{total} frames are missing, and no pair spans a gap", file=sys.stderr)


def _row(fit: Results, when: float) -> dict[str, Any]:
    return {"time": when} | {name: getattr(fit, name) for name in PER_WINDOW}


def _tabulate(rows: Iterable[dict[str, Any]]) -> dict[str, np.ndarray]:
    """Return a row for each window, padded with NaN where a window has fewer modes."""
    rows = list(rows)
    tables = {"time": np.array([row["time"] for row in rows])}
    width = max((len(row["singular_values"]) for row in rows), default=0)
    for name in PER_WINDOW:
        tables[name] = np.full((len(rows), width), math.nan, rows[0][name].dtype if rows else float)
        for target, row in zip(tables[name], rows, strict=True):
            target[: len(row[name])] = row[name]
    return tables


def summary(fit: Results, windows: dict[str, np.ndarray], title: str) -> Any:
    """Return a figure of the last window's results, and of every window's frequencies."""
    figure = new_figure(13, 7, title, left=0.06, right=0.98, bottom=0.14, top=0.8, wspace=0.3)
    top, bottom = figure.subfigures(2, squeeze=False).ravel()
    circle, spectrum, history = top.subplots(1, 3)
    plot_eigenvalues(fit, circle)
    plot_spectrum(fit, spectrum)
    thin = slice(None, None, len(windows["time"]) // 2000 + 1)
    history.plot(windows["time"][thin], np.abs(windows["frequency"][thin]), "C0.", markersize=2)
    history.set(xlabel="Time", ylabel="|Frequency|", title="All windows")
    plot_modes(fit, figure=bottom)
    return figure
