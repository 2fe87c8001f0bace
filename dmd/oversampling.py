"""A second opinion for long records whose signal is slow beside their noise.

There, all the delays together span too little of a period. Averages of runs of snapshots hold
the same modes, with less noise and a longer step, and so with eigenvalues raised to that length.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gramstream.dmd.dataset import Dataset
from gramstream.dmd.decomposition import Decomposition
from gramstream.dmd.expansion import Expansion
from gramstream.dmd.history import SAMPLE, sample_starts
from gramstream.dmd.record import Record
from gramstream.kernels.blocks import read
from gramstream.kernels.places import as_array, to_host

RUN = 12  # snapshots in one average


def reconsider(
    fit: Decomposition,
    data: Dataset,
    record: Record,
    decompose: Callable[[Dataset], tuple[Decomposition, Expansion]],
) -> Decomposition:
    """Return ``fit``, or the fit of the averages if that rebuilds the snapshots far better."""
    misfit, roughness = _errors(fit, data, record)
    noise = roughness / 6  # if it is white; a fast signal only raises this
    if not misfit > 1.5 * noise:
        return fit
    coarse, expansion = decompose(data.averaged(RUN))
    if not len(coarse.eigs) or (np.abs(np.angle(coarse.eigs)) == np.pi).any():  # not slow at all
        return fit
    modes = to_host(as_array(read(expansion.columns(), 0, slice(None)), "modes"))
    other = coarse.transferred(record, coarse.eigs ** (1 / RUN), modes)
    return other if _errors(other, data, record)[0] < (misfit + noise) / 2 else fit


def _errors(fit: Decomposition, data: Dataset, record: Record) -> np.ndarray:
    """Return the squared misfit and squared second differences, on a few stretches."""
    totals = np.zeros(2)
    for start in sample_starts(len(data)):
        held = data.read(start, start + SAMPLE) - record.mean
        with np.errstate(all="ignore"):
            miss = held - fit.weights @ fit.dynamics(np.arange(start, start + SAMPLE))
            totals += [np.linalg.norm(x * data.root_weights) ** 2 for x in (miss, np.diff(held, 2))]
    return totals
