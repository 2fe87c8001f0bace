"""``gramstream validate``: check every kernel on this machine against the reference."""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata
import math
import pkgutil
import platform
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from gramstream.cli import checks
from gramstream.cli.options import add_device
from gramstream.kernels.places import as_array, check_device, cuda_problem, to_host

PACKAGES = ("gramstream", "numba", "llvmlite", "numpy", "scipy", "numba-cuda", "cuda-bindings")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument("--only", default="", metavar="TEXT", help="checks whose name holds TEXT")


def run(args: argparse.Namespace) -> int:
    check_device(args.device)
    print(versions())
    movers: dict[str, Callable[[np.ndarray], Any]] = (
        {} if args.device == "cuda" else {"cpu": np.array}
    )
    if args.device != "cpu":
        if missing := cuda_problem():
            print(f"CUDA is not checked: {missing}")
        else:
            from gramstream.kernels.cuda.toolkit import cuda, device_name

            print(f"GPU: {device_name()}")
            movers["cuda"] = cuda.to_device
    print(f"\n{'check':<44}{'device':<8}{'error':>9}{'allowed':>9}")
    verdicts = [
        _check(case, device, move)
        for case in _cases()
        if args.only in case.name
        for device, move in movers.items()
    ]
    if not verdicts:
        raise ValueError(f"no check has {args.only!r} in its name")
    print(f"\n{sum(verdicts)} of {len(verdicts)} checks agree with the reference")
    return int(not all(verdicts))


def versions() -> str:
    """Return the versions of Python and of the packages that results depend on."""
    found = [f"Python {platform.python_version()} on {platform.machine()}"]
    for package in PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):
            found.append(f"{package} {importlib.metadata.version(package)}")
    return ", ".join(found)


def _cases() -> Iterator[checks.Case]:
    for module in pkgutil.iter_modules(checks.__path__):
        yield from importlib.import_module(f"{checks.__name__}.{module.name}").cases()


def _check(case: checks.Case, device: str, move: Callable[[np.ndarray], Any]) -> bool:
    try:
        error, note = _error(case.run(move), case.expected), ""
    except Exception as failure:  # report it, and go on to the other kernels
        error, note = math.nan, f": {type(failure).__name__}: {failure}"
    agrees = error <= case.tolerance
    verdict = "" if agrees else f"  MISMATCH{note}"
    print(f"{case.name:<44}{device:<8}{error:>9.1e}{case.tolerance:>9.0e}{verdict}", flush=True)
    return agrees


def _error(result: Any, expected: Any) -> float:
    if isinstance(expected, tuple):
        return float(np.max([_error(*pair) for pair in zip(result, expected, strict=True)]))
    result, expected = to_host(as_array(result, "result")), np.asarray(expected)
    if result.shape != expected.shape:
        return math.inf
    difference = result.astype(np.result_type(result, expected, np.int64)) - expected
    return float(np.abs(difference).max(initial=0) / (np.abs(expected).max(initial=0) or 1))
