"""Inner products of rows with vectors: the pass behind every Gram column and matrix."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.cpu.simd import (
    REGISTER_BITS,
    copy_run,
    lane_sum,
    load,
    multiply_add,
    next_ticket,
    prefetch,
    zeros,
)
from gramstream.kernels.cpu.tiles import blas_reads, has_contiguous_rows, tile_width, tiles
from gramstream.kernels.ring import Rows
from gramstream.kernels.threads import MAX_SPANS, map_spans, on_threads, serial_blas, span_length

ROW_BYTES = 1 << 16  # of a tile for one or two vectors: long runs let the hardware prefetch
SPAN_BYTES = 1 << 14  # of a row in one span, at least
STAGED_BYTES = 1 << 15  # of a tile's vectors otherwise, so that they stay in cache
BLAS_VECTORS = 48  # from here on BLAS wins; for 8-bit data, from eight times as many
PARTIAL_BYTES = 1 << 26  # for the partial sums of all spans


@inline
def _load4(rows: Any, four: Any, j: int, staged: Any) -> Any:
    return (
        load(rows, four[0], j, staged),
        load(rows, four[1], j, staged),
        load(rows, four[2], j, staged),
        load(rows, four[3], j, staged),
    )


@inline
def _multiply_add4(sums: Any, four: Any, x: Any) -> Any:
    return (
        multiply_add(sums[0], four[0], x),
        multiply_add(sums[1], four[1], x),
        multiply_add(sums[2], four[2], x),
        multiply_add(sums[3], four[3], x),
    )


@inline
def _collect4(out: Any, v: int, i: int, sums: Any) -> None:
    exact = out.dtype.type  # integer totals must not pass through float64
    out[v, i] += exact(lane_sum(sums[0]))
    out[v, i + 1] += exact(lane_sum(sums[1]))
    out[v, i + 2] += exact(lane_sum(sums[2]))
    out[v, i + 3] += exact(lane_sum(sums[3]))


@inline
def _slots4(first: int, count: int, i: int, capacity: int) -> Any:
    """Return the slots of rows ``i`` to ``i + 3``; the last row stands in for missing ones."""
    return (
        (first + min(i, count - 1)) % capacity,
        (first + min(i + 1, count - 1)) % capacity,
        (first + min(i + 2, count - 1)) % capacity,
        (first + min(i + 3, count - 1)) % capacity,
    )


@inline
def _store(source: Any, arriving: Any, left: int, size: int) -> None:
    """Copy a tile of the ``arriving`` vectors into their rows, where it then is in cache."""
    vectors, first = source[0], source[1]
    for v in range(len(arriving)):
        slot = (first + v) % len(vectors)
        copy_run(vectors, slot, arriving, v, left, max(min(size, arriving.shape[1] - left), 0))


@inline
def _stage(source: Any, left: int, size: int, staged: Any) -> None:
    """Widen a tile of each vector, append its steps, weigh them, and append a quarter turn."""
    vectors, first, count, steps, turn, weights = source
    for v in range(count):
        vector, target = vectors[(first + v) % len(vectors), left:], staged[v]
        for j in range(size):
            target[j] = vector[j]
        if steps:
            before, step = vectors[(first + v - 1) % len(vectors), left:], staged[count + v]
            for j in range(size):
                step[j] = target[j] - before[j]
    count *= 1 + steps
    for v in range(count):
        plain = staged[v]
        if len(weights):
            for j in range(size):
                plain[j] *= weights[(left + j) >> turn]
        if turn:
            turned = staged[count + v]
            for j in range(size // 2):
                turned[2 * j], turned[2 * j + 1] = plain[2 * j + 1], -plain[2 * j]


@inline
def _add_tile(ring: Any, left: int, size: int, staged: Any, out: Any) -> None:
    """Add the products of every row with the staged vectors to ``out``, eight sums at a time."""
    rows, first, count = ring
    lanes = REGISTER_BITS // 8 // staged.itemsize
    whole = size - size % lanes
    empty = (zeros(staged), zeros(staged), zeros(staged), zeros(staged))
    for i in range(0, count, 4):
        four = _slots4(first, count, i, len(rows))
        ahead = _slots4(first, count, i + 4, len(rows))
        for v in range(0, len(staged) - 1, 2):  # four rows by two vectors
            a = b = empty
            # The next rows load while these are in use, unless memory is the limit anyway.
            coming = ahead[v // 2 % 4] if len(staged) > 2 else four[0]
            for j in range(0, whole, lanes):
                prefetch(rows, coming, left + j)
                values = _load4(rows, four, left + j, staged)
                a = _multiply_add4(a, values, load(staged, v, j, staged))
                b = _multiply_add4(b, values, load(staged, v + 1, j, staged))
            _collect4(out, v, i, a)
            _collect4(out, v + 1, i, b)
        if len(staged) % 2 and i % 8 == 0:  # eight rows by the odd vector
            a = b = empty
            v = len(staged) - 1
            for j in range(0, whole, lanes):
                x = load(staged, v, j, staged)
                a = _multiply_add4(a, _load4(rows, four, left + j, staged), x)
                b = _multiply_add4(b, _load4(rows, ahead, left + j, staged), x)
            _collect4(out, v, i, a)
            _collect4(out, v, i + 4, b)
        for j in range(whole, size):
            for v in range(len(staged)):
                for k in range(4):
                    out[v, i + k] += out.dtype.type(rows[four[k], left + j] * staged[v, j])


@kernel
def _products(
    ring: Any, source: Any, arriving: Any, plan: Any, kind: Any, tickets: Any, partials: Any
) -> None:
    """Fill the spans' ``partials`` that no other thread has taken; ``kind`` has the staged type."""
    span, tile, backwards = plan
    staged = np.empty((partials.shape[1], tile), kind.dtype)
    while True:
        ticket = next_ticket(tickets)
        if ticket >= len(partials):
            break
        part = len(partials) - 1 - ticket if backwards else ticket
        stop = min((part + 1) * span, ring[0].shape[1])
        for left in range(part * span, stop, tile):
            size = min(tile, stop - left)
            _store(source, arriving, left, size)
            _stage(source, left, size, staged)
            _add_tile(ring, left, size, staged, partials[part])


_UNWEIGHTED, _BYTES = np.empty(0), np.empty(0, np.int16)
# Every other pass runs backwards, to start on what the last one left in cache. Sums are the same.
_backwards = itertools.cycle((False, True))


def _by_simd(
    rows: Rows,
    vectors: Rows,
    out: np.ndarray,
    steps: bool,
    weights: np.ndarray,
    arriving: Any,
    work: float,
    most: int,
) -> None:
    # Complex rows are read as real ones. Against x they give the real part of the product, and
    # against x turned by a quarter, the imaginary part.
    a, b, turn = rows.array, vectors.array, out.dtype.kind == "c"
    if turn:
        a, b = a.view(a.real.dtype), b.view(b.real.dtype)
    kind = _BYTES if a.itemsize == b.itemsize == 1 and out.dtype.kind == "i" else _UNWEIGHTED
    arriving = np.empty((0, 0), b.dtype) if arriving is None else arriving.view(b.dtype)
    most = min(most, max(a.shape[1] * a.itemsize // SPAN_BYTES, 2))
    count, span = len(out) * (1 + turn), span_length(a.shape[1], work, 256, most)
    longest = ROW_BYTES // a.itemsize if count <= 2 else STAGED_BYTES // kind.itemsize
    tile = -(-span // (-(-span // longest) * 32)) * 32  # equal tiles of whole registers
    shape = max(-(-a.shape[1] // span), 1), count, -(-rows.length // 8) * 8
    partials, tickets = np.zeros(shape, float if turn else out.dtype), np.zeros(1, np.int64)
    ring, source = (a, *rows[1:]), (b, *vectors[1:], steps, turn, weights)
    plan = span, tile, next(_backwards)
    on_threads(
        lambda: _products(ring, source, arriving, plan, kind, tickets, partials), len(partials)
    )
    sums = _total(partials)[:, : rows.length]
    if turn:
        out.real, out.imag = sums[: len(out)], sums[len(out) :]
    else:
        out[...] = sums


def _blas_span(
    rows: Rows, vectors: Rows, weights: np.ndarray, dtype: Any, start: int, stop: int
) -> np.ndarray:
    sums = np.zeros((vectors.length, rows.length), dtype)
    real = dtype.kind != "c"
    as_they_are = blas_reads(rows) and blas_reads(vectors) and not len(weights)
    in_place = as_they_are and (real or (vectors.length == 1 and rows.array.dtype == dtype))
    width = max(stop - start, 1) if in_place else tile_width(rows, vectors.length)
    others = None if vectors is rows else tiles(vectors, start, stop, width)
    with np.errstate(all="ignore"):
        for left, tile in zip(itertools.count(start, width), tiles(rows, start, stop, width)):
            other = tile if others is None else next(others)
            if len(weights):
                other = other * weights[left : left + tile.shape[1]]
            product = other @ tile.T if real else (other.conj() @ tile.T).conj()
            # A tile's sums of 16-bit products stay below 2**53, so integers come out exact.
            sums += product.astype(dtype, copy=False)
    return sums


def _total(partials: Any) -> np.ndarray:
    if len(partials) == 1:
        return partials[0]
    with np.errstate(all="ignore"):
        if isinstance(partials, list):  # large matrices, which are not worth stacking
            return functools.reduce(operator.iadd, partials)
        return np.add.reduce(partials)


def products(
    rows: Rows, vectors: Rows, out: np.ndarray, steps: bool, weights: Any, arriving: Any = None
) -> None:
    """Do `gramstream.kernels.launch.products`, reading the rows once.

    ``arriving`` holds the vectors' values, if the same pass is to store them first.
    """
    a, b = rows.array, vectors.array
    weights = _UNWEIGHTED if weights is None else weights
    work = a.shape[1] * rows.length * max(a.itemsize, len(out) / 2) / 2
    most = min(MAX_SPANS, PARTIAL_BYTES // out.nbytes)
    if (
        steps
        or arriving is not None
        or (
            has_contiguous_rows(a)
            and has_contiguous_rows(b)
            and (a.dtype.kind == "c") == (b.dtype.kind == "c")
            and vectors.length < BLAS_VECTORS * (8 if a.itemsize == b.itemsize == 1 else 1)
        )
    ):
        _by_simd(rows, vectors, out, steps, weights, arriving, work, most)
    else:
        task = functools.partial(_blas_span, rows, vectors, weights, out.dtype)
        # A span narrower than its sums is mostly overhead. Powers of two share out evenly.
        most = min(most, 1 << (a.shape[1] // (2 * len(out)) or 1).bit_length() - 1)
        with serial_blas:
            out[...] = _total(map_spans(task, a.shape[1], work / 4, 256, most))
