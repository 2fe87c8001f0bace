"""The bookkeeping of `gramstream.gpca.tracking.scene`: which points keep which subspace alive."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.kalman import leader

SURE = 40  # points after which a subspace is not suspected of having parts, unless it thickens


@kernel
def inside(these: Any, those: Any, energy: float) -> Any:
    """Flag ``[k, m]`` if the points of subspace ``k`` lie within the noise of ``m``.

    Each side gives its bases, dims and noises. ``energy`` is a point's mean squared length.
    """
    (a, a_dims, a_noises), (b, b_dims, b_noises) = these, those
    flags = np.empty((len(a), len(b)), np.bool_)
    for k in range(len(a)):
        for m in range(len(b)):
            overlap = 0.0
            for i in range(a_dims[k]):
                for j in range(b_dims[m]):
                    cosine = 0.0
                    for c in range(a.shape[2]):
                        cosine += a[k, i, c] * b[m, j, c]
                    overlap += cosine**2
            noise = max(a_noises[k], b_noises[m]) * (a.shape[2] - b_dims[m] + 3)
            flags[k, m] = energy * (1 - overlap / a_dims[k]) < noise
    return flags


@kernel
def count_support(records: Any, shares: Any, noises: Any, within: Any, energy: float) -> Any:
    """Update the records by a step's ``(n, S)`` shares, and by the flags of `inside`.

    Return each point's label or -1, how many have -1, and a subspace that may have parts or -1.
    """
    n, size = shares.shape
    owners, strangers, doubtful = np.empty(size, np.int32), 0, -1
    for s in range(size):
        total, top, owner = 0.0, 0.0, -1
        for k in range(n):
            owner = records[k]["id"] if shares[k, s] > top else owner
            total, top = total + shares[k, s], max(top, shares[k, s])
        owners[s] = owner if total >= 0.5 else -1
        strangers += total < 0.5
    for k in range(n - 1 if size else -1, -1, -1):
        r, own, count, hidden = records[k], 0.0, 0.0, False
        for s in range(size):
            own += shares[k, s] if shares[k, s] > 0.35 else 0.0
            count += shares[k, s]
        # Some outliers fall on any subspace, so those do not keep it alive.
        needed = min(size * (0.3 * r["usual"] + 1e-4), 2 + 0.1 * strangers)
        r["deficit"] = min(max(r["deficit"] + needed - own, 0.0), 4 * needed + 8)
        r["starved"] = r["starved"] + 1 if r["deficit"] > 0 else 0
        r["points"] += count
        r["thinnest"] = min(r["thinnest"], noises[k] + 1e-12 * energy)
        r["recent"] += min(size / 25, 1.0) * (count / size - r["recent"])
        pace = min(size / 300, 0.1) * (0.1 if r["starved"] else 1.0)
        r["usual"] += pace * (count / size - r["usual"])
        for older in range(k):
            hidden |= within[k, older]
        r["hidden"] = r["hidden"] + 1 if hidden else 0
        young = r["audited"] < SURE and r["points"] > 2 * r["audited"]
        doubtful = k if young or noises[k] > 3 * r["thinnest"] else doubtful
    return owners, strangers, doubtful


@kernel
def limits(filters: Any, energy: float, far: Any) -> Any:
    """Return the outliers' distances. ``far[d]`` is their square at dimension ``d`` and noise 1."""
    _, dims, _, covariances, scores, noises, _ = filters
    result = np.empty(len(dims))
    for k in range(len(dims)):
        best, vague = leader(scores, k), 0.0
        for i in range(dims[k]):
            vague += energy * covariances[k, best, i, i] / dims[k]
        result[k] = math.sqrt((noises[k] + min(vague, 8 * noises[k])) * far[dims[k]])
    return result
