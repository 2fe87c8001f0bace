"""Index tables for the monomials of one degree, in the order of `veronese`.

A monomial is the sorted list of its factors: ``x0² x2`` is ``(0, 0, 2)``. Lists are in
lexicographic order. The tables are cached and read-only.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from gramstream.kernels.checks import integer

MAX_DEGREE = 64
#: Monomials that `veronese` and `polynomial` take at most.
MAX_MONOMIALS = 1_000_000
#: Monomials that `veronese_gram` takes at most; the result then has 200 MB.
MAX_GRAM_MONOMIALS = 5_000


def monomial_count(dimension: int, degree: int) -> int:
    """Return the number of monomials of ``degree`` in ``dimension`` variables.

    >>> monomial_count(3, 2)
    6
    """
    return math.comb(dimension + degree - 1, degree)


def checked_count(dimension: int, degree: int, limit: int = MAX_MONOMIALS) -> int:
    """Return `monomial_count`, or refuse a bad degree or a count above ``limit``."""
    degree = integer(degree, "degree")
    if degree > MAX_DEGREE:
        raise ValueError(f"degree {degree:,} is above the limit of {MAX_DEGREE}; lower the degree")
    count = monomial_count(dimension, degree)
    if count > limit:
        fitting = 1
        while monomial_count(fitting + 1, degree) <= limit:
            fitting += 1
        raise ValueError(
            f"degree {degree} in {dimension:,} dimensions has {count:,} monomials, above the limit "
            f"of {limit:,}; lower the degree, or project the points onto at most {fitting:,} "
            "dimensions, for example by PCA"
        )
    return count


def _frozen(array: np.ndarray, dtype: type = np.int32) -> np.ndarray:
    array = np.ascontiguousarray(array, dtype)
    array.flags.writeable = False
    return array


@functools.lru_cache(128)
def factors(dimension: int, degree: int) -> np.ndarray:
    """Return the ``(M, degree)`` coordinates whose product is each monomial.

    >>> factors(2, 2).tolist()
    [[0, 0], [0, 1], [1, 1]]
    """
    table, last = np.empty((1, 0), np.int32), np.zeros(1, np.int32)
    for _ in range(degree):
        runs = dimension - last
        last = (np.arange(runs.sum()) - np.repeat(runs.cumsum() - dimension, runs)).astype(np.int32)
        table = np.column_stack([np.repeat(table, runs, axis=0), last])
    return _frozen(table)


def positions(lists: np.ndarray, dimension: int) -> np.ndarray:
    """Return the number of each monomial whose factors, in any order, lie along the last axis."""
    lists, degree = np.sort(lists), lists.shape[-1]
    result = np.full(lists.shape[:-1], monomial_count(dimension, degree) - 1)
    for k in range(degree):  # subtract the monomials that first exceed this one at factor k
        later = [monomial_count(dimension - 1 - d, degree - k) for d in range(dimension)]
        result -= np.array(later)[lists[..., k]]
    return result


@functools.lru_cache(128)
def scales(dimension: int, degree: int, scaled: bool) -> np.ndarray:
    """Return the square root of each monomial's multinomial coefficient, or else ones."""
    table = factors(dimension, degree)
    coefficient, run = np.ones(len(table)), np.ones(len(table))
    for k in range(1, degree if scaled else 0):
        run = np.where(table[:, k] == table[:, k - 1], run + 1, 1)
        coefficient = coefficient * (k + 1) / run
    return _frozen(np.sqrt(coefficient), np.float64)


@functools.lru_cache(64)
def products(dimension: int, left: int, right: int) -> np.ndarray:
    """Number the product of each monomial of degree ``left`` with each of degree ``right``."""
    a, b = factors(dimension, left), factors(dimension, right)
    result = np.empty((len(a), len(b)), np.int32)
    step = max(1, (1 << 18) // len(b))
    for start in range(0, len(a), step):
        part = a[start : start + step]
        lists = np.empty((len(part), len(b), left + right), np.int32)
        lists[..., :left], lists[..., left:] = part[:, None], b
        result[start : start + step] = positions(lists, dimension)
    return _frozen(result)


def sources(dimension: int, degree: int) -> np.ndarray:
    """Return ``[m, d]``: the monomial whose derivative along ``d`` is lower monomial ``m``."""
    return products(dimension, degree - 1, 1)


@functools.lru_cache(64)
def multipliers(dimension: int, degree: int, scaled: bool) -> np.ndarray:
    """Return ``[m, d]``: the constant factor in the derivative that `sources` describes."""
    lower = factors(dimension, degree - 1)
    powers = np.ones((len(lower), dimension))
    np.add.at(powers, (np.arange(len(lower))[:, None], lower), 1)
    return _frozen(powers * scales(dimension, degree, scaled)[sources(dimension, degree)], float)


class Pairing(NamedTuple):
    """Each monomial of twice the degree, as its first half times its second half.

    Monomial ``rows[i]`` times monomial ``j >= firsts[i]`` is number ``offsets[i] + j``. ``firsts``
    never falls, so the pairs form a staircase that holds each distinct moment once.
    """

    rows: np.ndarray
    firsts: np.ndarray
    offsets: np.ndarray


@functools.lru_cache(64)
def pairing(dimension: int, degree: int) -> Pairing:
    """Return the `Pairing` of the monomials of ``degree``."""
    table = factors(dimension, degree)
    firsts = np.searchsorted(table[:, 0], table[:, -1])
    offsets = np.cumsum(len(table) - firsts) - len(table)
    rows = np.argsort(firsts, kind="stable")
    return Pairing(_frozen(rows), _frozen(firsts[rows]), _frozen(offsets[rows]))
