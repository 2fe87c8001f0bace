"""Keeping compiled kernels on disk."""

from __future__ import annotations

import functools
import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any


def cache_on_disk(dispatcher: Any) -> Any:
    """Let a numba dispatcher load and save its code, until any kernel's source changes.

    numba watches only the function's own file, so after an upgrade that changed a helper
    elsewhere it would go on running the old code.
    """
    with suppress(RuntimeError):  # no folder is writable
        dispatcher.enable_caching()
        dispatcher._cache._cache_file._source_stamp = _sources_digest()
    return dispatcher


@functools.cache
def _sources_digest() -> str:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
