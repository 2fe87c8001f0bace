"""``gramstream cluster``: subspaces of points, or motions of tracks."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from gramstream.cli.arrays import pick_array, read_arrays, write_arrays
from gramstream.cli.options import add_device, output_path
from gramstream.cli.pictures import new_figure, save_figure

LAYOUTS = """A matrix holds one point a row, and (count, height, width) one image a point.
(points, frames, 2) holds tracks, with NaN where a point was not seen. A Hopkins 155 file is read
as tracks, and scored against its labels."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = LAYOUTS
    add = parser.add_argument
    add("input", type=Path, metavar="INPUT", help="a .npy, .npz or .mat file")
    add("-n", "--groups", type=int, help="the number of subspaces or motions (default: found)")
    add("--dims", type=int, nargs="+", help="the dimension of all subspaces, or of each")
    add("--affine", action="store_true", help="let subspaces miss the origin")
    add("--method", choices=("auto", "differentiation", "spectral"), default="auto")
    add("--key", help="the array to read, in a file of several")
    add("--columns", action="store_true", help="the matrix holds one point a column")
    add("--truth", metavar="KEY", help="the file's array of true labels, to score against")
    add("-o", "--output", type=Path, help="the .npz to write (default: INPUT_clusters.npz, here)")
    add("--plot", type=Path, help="the picture to write (default: the output's name, as .png)")
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    output = output_path(args.output, args.input, "_clusters.npz")
    picture = output_path(args.plot or output.with_suffix(".png"), args.input, "")
    figure = new_figure(7, 6, args.input.name)
    if picture.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"cannot write a picture to {picture}; use .png, .pdf or .svg")
    if picture.resolve() == output.resolve():
        raise ValueError(f"{output} cannot hold both the labels and the picture")
    data, truth = _read(args)
    results = (_motions if data.ndim == 3 else _subspaces)(data, args, figure)
    if truth is not None:
        from gramstream.gpca.metrics import clustering_error

        print(f"error against the true labels: {clustering_error(truth, results['labels']):.2%}")
    write_arrays(output, **results)
    save_figure(figure, picture)
    print(f"wrote {output} and {picture}")


def _read(args: argparse.Namespace) -> tuple[np.ndarray, np.ndarray | None]:
    """Return points or tracks, and their true labels if the file has them."""
    arrays, truth_key = read_arrays(args.input), args.truth
    # Hopkins files hold homogeneous tracks as (3, points, frames): y in pixels, x normalised.
    hopkins = [
        name
        for name in ("y", "x")
        if args.key in (None, name) and name in arrays and _is_homogeneous(arrays[name])
    ]
    if hopkins:
        data = arrays[hopkins[0]][:2].transpose(1, 2, 0)
        truth_key = truth_key or ("s" if "s" in arrays else None)
    else:
        data = pick_array(args.input, arrays, args.key)
    if args.columns:
        if data.ndim != 2:
            raise ValueError(f"--columns needs a matrix, not shape {data.shape}")
        data = data.T
    if data.ndim > 2 and (data.ndim, data.shape[-1]) != (3, 2):
        data = data.reshape(len(data), -1)
    if truth_key is None:
        return data, None
    truth = pick_array(args.input, arrays, truth_key).ravel()
    if len(truth) != len(data):
        raise ValueError(f"{truth_key!r} has {len(truth):,} labels for {len(data):,} points")
    return data, truth


def _is_homogeneous(array: np.ndarray) -> bool:
    return array.ndim == 3 and len(array) == 3 and bool(np.all(np.nan_to_num(array[2], nan=1) == 1))


def _motions(tracks: np.ndarray, args: argparse.Namespace, figure: Any) -> dict[str, np.ndarray]:
    from gramstream.gpca.motion import segment_motion
    from gramstream.gpca.plot import plot_tracks

    if args.dims or args.affine or args.device == "cuda":
        raise ValueError("--dims, --affine and --device cuda are for points, and these are tracks")
    labels = segment_motion(tracks, args.groups, method=args.method)
    unusable, *sizes = np.bincount(labels + 1)
    print(f"{len(tracks):,} tracks of {tracks.shape[1]} frames, {unusable:,} unusable")
    for k, size in enumerate(sizes):
        print(f"motion {k}: {size:,} tracks")
    plot_tracks(tracks, labels, figure.add_subplot())
    return {"labels": labels}


def _subspaces(X: np.ndarray, args: argparse.Namespace, figure: Any) -> dict[str, np.ndarray]:
    from gramstream.gpca.estimator import GPCA
    from gramstream.gpca.plot import plot_subspaces

    dims = args.dims[0] if args.dims and len(args.dims) == 1 else args.dims
    model = GPCA(args.groups, dims, args.affine, method=args.method, device=args.device).fit(X)
    print(f"{len(X):,} points in {X.shape[1]:,} dimensions, {model.outliers_.sum():,} outliers")
    sizes = np.bincount(model.labels_[~model.outliers_], minlength=model.n_subspaces_)
    for k, (d, size) in enumerate(zip(model.dims_, sizes, strict=True)):
        print(f"subspace {k}: dimension {d}, {size:,} points")
    plot_subspaces(model, X, figure.add_subplot(projection="3d" if X.shape[1] > 2 else None))
    results = {
        name: getattr(model, name + "_") for name in ("labels", "outliers", "dims", "offsets")
    }
    return results | {f"basis_{k}": basis for k, basis in enumerate(model.bases_)}
