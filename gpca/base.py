"""What the estimators share: options by name, and for streams `reset` and checkpoints."""

from __future__ import annotations

import inspect
from typing import Any, Self

from gramstream.kernels.checkpoint import Checkpointed
from gramstream.kernels.places import as_array, to_host
from gramstream.kernels.threads import uninterrupted


class Estimator:
    """Follows scikit-learn's protocol, so that ``clone`` works, without its slow import."""

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in sorted(inspect.signature(cls).parameters.items())}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the options by name."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change options by name."""
        if unknown := params.keys() - self._defaults():
            raise ValueError(f"{type(self).__name__} has no option {min(unknown)!r}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{k}={shown[k]}" for k, v in self._defaults().items() if shown[k] != repr(v)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.base import BaseEstimator

        return BaseEstimator().__sklearn_tags__()


def not_fitted(message: str) -> Exception:
    """Return scikit-learn's error for an estimator that has no results yet."""
    from sklearn.exceptions import NotFittedError

    return NotFittedError(message)


class StreamingEstimator(Checkpointed, Estimator):
    """An estimator that has ``labels_`` and ``outliers_`` once it has been given data.

    A checkpoint holds the options, those two arrays, and `_learned` with every field by its name,
    so that files do not depend on the order of the fields in the code.
    """

    _model: Any

    @property
    def labels_(self) -> Any:
        return self._flags()[0]

    @property
    def outliers_(self) -> Any:
        return self._flags()[1]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _fed(self) -> Any:
        """Return the model, or else raise the error of a missing attribute."""
        if not hasattr(self, "_model"):
            raise AttributeError(f"this {type(self).__name__} has no results before it has data")
        return self._model

    def _flags(self) -> tuple[Any, Any]:
        """Return the labels and the outliers."""
        raise NotImplementedError

    def reset(self) -> None:
        """Forget all data."""
        with uninterrupted():
            for name in [name for name in vars(self) if "_" in (name[0], name[-1])]:
                delattr(self, name)

    def _learned(self) -> dict[str, Any]:
        """Return what the stream needs to go on."""
        raise NotImplementedError

    def _resume(self, learned: dict[str, Any], flags: tuple[Any, Any]) -> None:
        """Take up a `_learned` whose named tuples have become dicts, and the `_flags`."""
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        state: dict[str, Any] = self.get_params()
        if hasattr(self, "_model"):
            state["labels"], state["outliers"] = _on_host([self.labels_, self.outliers_])
            state["learned"] = _by_name(self._learned())
        return state

    def _restore(self, state: dict[str, Any]) -> None:
        for name in self._defaults():
            setattr(self, name, state[name])
        if "learned" in state:
            self._resume(state["learned"], (state["labels"], state["outliers"]))


def _by_name(value: Any) -> Any:
    fields = value._asdict() if hasattr(value, "_asdict") else value
    if not isinstance(fields, dict):
        return value
    return {name: _by_name(field) for name, field in fields.items()}


def _on_host(value: Any) -> Any:
    if isinstance(value, list):
        return [_on_host(item) for item in value]
    return to_host(as_array(value, "result"))
