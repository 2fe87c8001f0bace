"""What importing a name loads, and the estimators that do without scikit-learn's base class."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from gramstream import gpca


def test_only_gpca_loads_scikit_learn(python):
    loaded = python("""
        import sys
        from gramstream import gpca
        print("numba" in sys.modules)
        names = [getattr(gpca, name).__name__ for name in gpca.__all__ if name != "GPCA"]
        print(names == gpca.__all__[1:], "sklearn" in sys.modules)
    """)
    assert loaded.split() == ["False", "True", "False"]


def test_names_are_listed_and_others_refused():
    assert set(gpca.__all__) <= set(dir(gpca))
    with pytest.raises(ImportError, match="PCA"):
        from gramstream.gpca import PCA  # noqa: F401


@pytest.mark.parametrize(
    ("name", "option", "feed"),
    [
        ("DynamicGPCA", "n_subspaces", lambda model, X: model.partial_fit(X)),
        ("DynamicTexture", "order", lambda model, X: model.fit(X)),
        ("SwitchedARX", "n_modes", lambda model, X: model.update(*X[0])),
    ],
)
def test_options_by_name(name, option, feed):
    model = feed(getattr(gpca, name)(1), np.random.default_rng(0).normal(size=(20, 2)))
    copy = clone(model).set_params(device="cpu")
    assert repr(copy) == f"{name}(device='cpu', {option}=1)"
    assert not hasattr(copy, "labels_")
    if hasattr(model, "fit"):
        check_is_fitted(model)
        with pytest.raises(NotFittedError):
            check_is_fitted(copy)
    with pytest.raises(ValueError, match="no option 'colour'"):
        copy.set_params(colour=1)
