"""The field's score for a segmentation."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

_FEW = 100  # labels below this index the table as they are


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
    rows, columns = _numbered(truth), _numbered(labels)
    height, width = int(rows.max(initial=0)) + 1, int(columns.max(initial=0)) + 1
    rows *= width
    rows += columns
    table = np.bincount(rows, minlength=height * width).reshape(height, width)[1:]
    if not table.any():
        raise ValueError("truth has no point with a group")
    right = table[:, 1:][linear_sum_assignment(table[:, 1:], maximize=True)].sum()
    return float(1 - right / table.sum())


def _numbered(labels: np.ndarray) -> np.ndarray:
    """Return a small number from 1 for each point's group, or 0 if it has none."""
    if labels.dtype.kind in "iu" and labels.max(initial=0) < _FEW:
        numbers = np.maximum(labels, -1, dtype=np.intp, casting="unsafe")
        numbers += 1
        return numbers
    numbers = np.unique(labels, return_inverse=True)[1] + 1
    return numbers * (labels >= 0) if labels.dtype.kind in "if" else numbers
