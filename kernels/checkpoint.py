"""Checkpoints of streaming objects: a versioned .npz with no pickle.

The entry ``header`` is JSON with ``format``, ``version``, ``class`` and ``state``. In ``state``,
``{"__array__": NAME}`` stands for the entry NAME.
"""

from __future__ import annotations

import json
import os
import zipfile
from typing import Any, Self

import numpy as np

from gramstream.kernels.files import replacing
from gramstream.kernels.places import Device, check_device, cuda_problem

FORMAT = "gramstream"
VERSION = 1


class Checkpointed:
    """Gives ``save``, ``load`` and pickling to a class with ``_state`` and ``_restore``."""

    def _state(self) -> dict[str, Any]:
        """Return options and state as NumPy arrays, numbers, text, None, lists and dicts.

        The key ``"device"``, if there is one, holds the device option.
        """
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        """Set up a bare instance from a `_state`, whose tuples may have become lists."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint to ``path``. An existing file stays until the new one is whole."""
        arrays: dict[str, Any] = {}

        def encode(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                arrays[f"array{len(arrays)}"] = value
                return {"__array__": f"array{len(arrays) - 1}"}
            return value.item()  # a NumPy scalar

        header = {"format": FORMAT, "version": VERSION, "class": type(self).__name__}
        text = json.dumps({**header, "state": self._state()}, default=encode)
        with replacing(path) as temporary, open(temporary, "wb") as file:
            np.savez(file, header=np.array(text), **arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: Device | None = None) -> Self:
        """Return the object saved at ``path``, on ``device`` if that is given.

        On the same back end it continues bit for bit. One saved with ``device="cuda"`` opens on
        the CPU where there is no GPU.
        """
        if device is not None:
            check_device(device)
        state = _read(path, cls.__name__)
        restored = cls.__new__(cls)
        restored._restore(_on_device(state, device))
        return restored

    def __getstate__(self) -> dict[str, Any]:
        return self._state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._restore(_on_device(state, None))


def _on_device(state: Any, device: str | None) -> Any:
    """Return ``state`` with the device option of it and its parts replaced."""
    if not isinstance(state, dict):
        return state
    state = {key: _on_device(value, device) for key, value in state.items()}
    if "device" in state and (device or (state["device"] == "cuda" and cuda_problem())):
        state["device"] = device or "auto"
    return state


def _read(path: str | os.PathLike[str], name: str) -> dict[str, Any]:
    def decode(item: dict[str, Any]) -> Any:
        return archive[item["__array__"]] if "__array__" in item else item

    with open(path, "rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            text = str(archive["header"])
            header = json.loads(text)
            readable = header["format"] == FORMAT and header["version"] <= VERSION
            state = json.loads(text, object_hook=decode)["state"] if readable else {}
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path} is truncated, damaged or not a checkpoint: {error}"
            ) from error
    if header["format"] != FORMAT:
        raise ValueError(f"{path} is not a gramstream checkpoint")
    if not readable:
        raise ValueError(
            f"{path} has format version {header['version']}, newer than this release's {VERSION}; "
            "upgrade gramstream"
        )
    if header["class"] != name:
        raise ValueError(f"{path} holds a {header['class']}, not a {name}")
    return state
