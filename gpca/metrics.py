"""The field's score for a segmentation."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment


def clustering_error(truth: Any, labels: Any) -> float:
    """Return the share of points that are mislabelled under the best matching of the groups.

    Groups are numbers or names. Points whose ``truth`` is negative, such as outliers, are left out.
    A negative label is wrong.

    >>> clustering_error([0, 0, 1, 1], [1, 1, 0, 1])
    0.25
    """
    truth, labels = np.asarray(truth), np.asarray(labels)
    if truth.ndim != 1 or truth.shape != labels.shape:
        raise ValueError(f"need one label a point, not shapes {truth.shape} and {labels.shape}")
    known = _has_group(truth)
    if not known.any():
        raise ValueError("truth has no point with a group")
    both = known & _has_group(labels)
    rows, columns = (np.unique(names[both], return_inverse=True)[1] for names in (truth, labels))
    table = np.zeros((rows.max(initial=0) + 1, columns.max(initial=0) + 1))
    np.add.at(table, (rows, columns), 1)
    return float(1 - table[linear_sum_assignment(table, maximize=True)].sum() / known.sum())


def _has_group(labels: np.ndarray) -> np.ndarray:
    return labels >= 0 if labels.dtype.kind in "if" else np.ones(len(labels), bool)
