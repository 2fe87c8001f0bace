"""Keeping compiled kernels on disk."""

from __future__ import annotations

import functools
import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parent
_IMPORT = re.compile(r"from gramstream\.kernels([\w.]*) import (\([^)]*|.*)")


def cache_on_disk(dispatcher: Any) -> Any:
    """Let a numba dispatcher load and save its code, until its file or one it imports changes.

    numba watches only the function's own file, so after an upgrade that changed a helper
    elsewhere it would go on running the old code.
    """
    with suppress(RuntimeError):  # no folder is writable
        dispatcher.enable_caching()
        file = Path(dispatcher.py_func.__code__.co_filename)
        dispatcher._cache._cache_file._source_stamp = _sources_digest(file)
    return dispatcher


@functools.cache
def _sources_digest(file: Path) -> str:
    files = [file]
    for known in files:  # the list grows until nothing new is imported
        files += [other for other in _imports(known) if other not in files]
    return hashlib.sha256(b"".join(map(_source, files))).hexdigest()


@functools.cache
def _source(file: Path) -> bytes:
    return file.read_bytes()


@functools.cache
def _imports(file: Path) -> list[Path]:
    """Return the files of this package that ``file`` imports from."""
    found = set()
    for module, names in _IMPORT.findall(_source(file).decode()):
        path = _ROOT.joinpath(*module.split("."))
        for name in re.findall(r"\w+", names) if path.is_dir() else ():
            found.add(path / (f"{name}.py" if (path / f"{name}.py").exists() else "__init__.py"))
        if not path.is_dir():
            found.add(path.with_suffix(".py"))
    return sorted(found)
