"""Reading and writing .npy, .npz and .mat files."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from gramstream.kernels.files import replacing

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return the numeric arrays of a file by name. A .npy file is mapped, under the name ``""``."""
    suffix = path.suffix.lower()
    if suffix not in ARRAY_SUFFIXES:
        raise ValueError(f"{path} must end in one of {', '.join(ARRAY_SUFFIXES)}")
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist")
    try:
        if suffix == ".mat":
            found = _read_matlab(path)
        elif suffix == ".npy":
            found = {"": np.lib.format.open_memmap(path, "r")}
        else:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
                found = {name: _entry(archive, name) for name in archive.files}
    except (OSError, EOFError, IndexError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    return {
        name: value
        for name, value in found.items()
        if isinstance(value, np.ndarray) and value.dtype.kind in "buifc" and name[:2] != "__"
    }


def _read_matlab(path: Path) -> dict[str, Any]:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        return loadmat(path)
    except NotImplementedError as error:
        raise ValueError("it is a MATLAB 7.3 file; save it again with -v7") from error
    except MatReadError as error:
        raise ValueError(error) from error


def _entry(archive: Any, name: str) -> np.ndarray | None:
    try:
        return archive[name]
    except ValueError as error:
        if "allow_pickle" in str(error):  # metadata saved beside the data, which is never run
            return None
        raise


def pick_array(path: Path, arrays: dict[str, np.ndarray], key: str | None) -> np.ndarray:
    """Return the array named ``key``, or without one the file's only matrix."""
    listing = ", ".join(f"{name} {value.shape}".strip() for name, value in arrays.items())
    if key is not None:
        if key not in arrays:
            raise ValueError(f"{path} has no numeric array {key!r}; it holds: {listing or 'none'}")
        return arrays[key]
    for axes in (2, 1):  # coordinates, times and scalars are often saved beside the data
        fitting = [a for a in arrays.values() if sum(n > 1 for n in a.shape) >= axes]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            raise ValueError(f"{path} holds several arrays; choose one with --key: {listing}")
    raise ValueError(f"{path} holds no numeric array of more than one value")


def write_arrays(path: Path, **arrays: Any) -> None:
    """Write a .npz file, whole or not at all."""
    with replacing(path) as temporary, open(temporary, "wb") as file:
        np.savez(file, **arrays)
