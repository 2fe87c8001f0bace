"""What `DynamicGPCA` and `SwitchedARX` share as streams: `reset`, and checkpoints by name."""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator

from gramstream.kernels.checkpoint import Checkpointed
from gramstream.kernels.places import as_array, to_host
from gramstream.kernels.threads import uninterrupted


class StreamingEstimator(Checkpointed, BaseEstimator):
    """An estimator that has ``labels_`` and ``outliers_`` once it has been given data.

    A checkpoint holds the options, those two arrays, and `_learned` with every field by its name,
    so that files do not depend on the order of the fields in the code.
    """

    labels_: Any
    outliers_: Any

    def reset(self) -> None:
        """Forget all data."""
        with uninterrupted():
            for name in [name for name in vars(self) if "_" in (name[0], name[-1])]:
                delattr(self, name)

    def _learned(self) -> dict[str, Any]:
        """Return what the stream needs to go on."""
        raise NotImplementedError

    def _resume(self, learned: dict[str, Any]) -> None:
        """Take up a `_learned` whose named tuples have become dicts."""
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        state: dict[str, Any] = self.get_params()
        if hasattr(self, "labels_"):
            state["labels"], state["outliers"] = _on_host([self.labels_, self.outliers_])
            state["learned"] = _by_name(self._learned())
        return state

    def _restore(self, state: dict[str, Any]) -> None:
        for name in self._get_param_names():
            setattr(self, name, state[name])
        if "learned" in state:
            self.labels_, self.outliers_ = state["labels"], state["outliers"]
            self._resume(state["learned"])


def _by_name(value: Any) -> Any:
    fields = value._asdict() if hasattr(value, "_asdict") else value
    if not isinstance(fields, dict):
        return value
    return {name: _by_name(field) for name, field in fields.items()}


def _on_host(value: Any) -> Any:
    if isinstance(value, list):
        return [_on_host(item) for item in value]
    return to_host(as_array(value, "result"))
