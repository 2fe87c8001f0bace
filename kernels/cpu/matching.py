"""Matching the modes of successive windows to tracks."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel


@kernel
def match_tracks(eigs: Any, strength: Any, bounds: Any, jumps: Any) -> Any:
    """Return each mode's track, for windows whose modes lie between successive ``bounds``.

    Tracks that the last window had choose first, then the others, each by the share of the signal
    that it has carried. So noise never breaks an established track.
    """
    ids, order = np.empty(len(eigs), np.int64), np.empty(len(eigs), np.int64)
    last, standing = np.empty(len(eigs), np.int64), np.zeros(len(eigs))  # for each track
    level, known = np.empty(len(eigs)), 0
    for window in range(len(jumps)):
        start, stop, top = bounds[window], bounds[window + 1], -np.inf
        for k in range(start, stop):
            ids[k], level[k] = -1, np.log(strength[k] + 2.3e-308)
            top = max(top, level[k])
        recent, free = bounds[max(window - 1, 0)], stop - start
        for turn in range(2 * known):
            track = order[turn - known * (turn >= known)]
            old, best, least = last[track], -1, np.inf
            if not free or (old >= recent) != (turn < known):
                continue
            for k in range(start, stop):
                step = eigs[k] - eigs[old]
                if ids[k] < 0 and step.real**2 + step.imag**2 <= jumps[window] ** 2:
                    cost = abs(step) / jumps[window] + abs(level[k] - level[old])
                    if cost < least:
                        best, least = k, cost
            if best >= 0:
                ids[best], free = track, free - 1
        for k in range(start, stop):
            if ids[k] < 0:
                ids[k], order[known], known = known, known, known + 1
            last[ids[k]] = k
            standing[ids[k]] += np.exp(level[k] - top)
        for place in range(1, known):  # an insertion sort, since little moves
            track = order[place]
            while place and standing[order[place - 1]] < standing[track]:
                order[place], place = order[place - 1], place - 1
            order[place] = track
    return ids
