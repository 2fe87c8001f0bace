"""Options and progress reports that the commands share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gramstream.kernels.files import check_target


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=("auto", "cpu", "cuda"), default="auto", help="(default: auto)"
    )


def output_path(given: Path | None, source: Path, ending: str) -> Path:
    """Return where to write, by default here under ``source``'s name, checked before any work."""
    path = given or Path(source.resolve().stem + ending)
    if check_target(path).exists() and source.exists() and path.samefile(source):
        raise ValueError(f"the output {path} would overwrite the input")
    return path


def progress(
    items: Iterable[Any] | None, total: int | None, label: str = "", unit: str = "frames"
) -> Any:
    """Return a tqdm bar on standard error, which updates rarely where that is a log."""
    from tqdm import tqdm

    interval = 0.1 if sys.stderr.isatty() else 10
    return tqdm(items, desc=label, total=total, unit=f" {unit}", mininterval=interval)
