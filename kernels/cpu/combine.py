"""Weighted sums of rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu import blas
from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.cpu.registers import STEP, SUM_BYTES, add_multiples, run_at
from gramstream.kernels.cpu.sharing import next_span, share_out
from gramstream.kernels.cpu.tiles import (
    CACHED_BYTES,
    aligned,
    pack_buffer,
    readable,
    slots,
)
from gramstream.kernels.ring import Rows
from gramstream.kernels.threads import span_length


@kernel
def _real_sums(weights: Any) -> Any:
    """Return the distinct real weights, by fours, and each result's ``real, imaginary, sign``.

    The first two number sums. A conjugate of the row before needs no new one, and zeros are -1.
    """
    count, length = weights.shape
    picks, distinct = np.empty((count, 3), np.intp), 0
    for k in range(count):
        real, conjugate = True, k > 0
        for i in range(length):
            real &= weights[k, i].imag == 0
            conjugate &= weights[k, i] == weights[k - 1, i].conjugate()
        if conjugate:
            picks[k, 0], picks[k, 1] = picks[k - 1, 0], picks[k - 1, 1]
            picks[k, 2] = -picks[k - 1, 2]
        else:
            picks[k, 0], picks[k, 1], picks[k, 2] = distinct, -1 if real else distinct + 1, 1
            distinct += 2 - real
    fours = np.zeros((-(-length // 4), distinct, 4))
    for k in range(count):
        for i in range(length):
            fours[i // 4, picks[k, 0], i % 4] = weights[k, i].real
            if picks[k, 1] >= 0:
                fours[i // 4, picks[k, 1], i % 4] = weights[k, i].imag * picks[k, 2]
    return fours, picks


@inline
def _value(real: Any, imaginary: Any, sign: int, example: Any) -> Any:
    if isinstance(example, complex):
        return complex(real.real - sign * imaginary.imag, real.imag + sign * imaginary.real)
    return real


@inline
def _write(sums: Any, picks: Any, size: int, out: Any, left: int) -> None:
    """Set a tile of ``out`` from its sums, in runs that keep the lines being written in cache."""
    run, example = size if out.strides[1] == out.itemsize else 16, out.dtype.type(0)
    for start in range(0, size, run):
        for k in range(len(out)):
            a, b = run_at(sums, picks[k, 0], start), run_at(sums, picks[k, 1] % len(sums), start)
            target, sign = run_at(out, k, left), picks[k, 2]
            if out.strides[1] == out.itemsize:
                for j in range(size):
                    target[j] = _value(a[j], b[j], sign, example)
            else:
                for j in range(min(run, size - start)):
                    out[k, np.uintp(left + start + j)] = _value(a[j], b[j], sign, example)


@kernel
def _combine(claims: Any, fours: Any, picks: Any, ring: Any, span: int, out: Any) -> None:
    """Fill the spans of ``out`` that no other thread has taken."""
    array, first, count = ring
    double, distinct = type(array.dtype.type(0) * np.float64(1)), fours.shape[1]
    tile = SUM_BYTES // (np.empty(0, double).itemsize * distinct)
    if array.strides[1] != array.itemsize:
        tile = min(tile, CACHED_BYTES // (2 * array.itemsize * max(len(array), 1)))
    tile = min(max(tile // (8 * STEP), 1) * (8 * STEP), span)
    sums = aligned(distinct + 1, tile, double)
    buffer = pack_buffer(array, tile)
    part = next_span(claims, np.intp(-1))
    while part >= 0:
        stop = min((part + 1) * span, out.shape[1])
        for left in range(part * span, stop, tile):
            size, cells = min(tile, stop - left), run_at(sums, 0, 0)
            for j in range(sums.size):
                cells[j] = 0
            rows, at = readable(array, left, size, buffer)
            for i in range(0, count, 4):
                last = i + 4 >= count
                ahead = slots(first, count, len(array), 0 if last else i + 4), at + last * tile
                four = slots(first, count, len(array), i)
                add_multiples(rows, four, at, fours[i // 4], sums, size, ahead, count - i)
            _write(sums, picks, size, out, left)
        part = next_span(claims, part)


def combine(weights: np.ndarray, rows: Rows, out: np.ndarray) -> None:
    """Set ``out`` to ``weights @ rows``, reading the rows once; both are in double precision."""
    array, width = rows.array, out.shape[1]
    work = width * rows.length * max(array.itemsize, len(weights)) / 2 + out.nbytes
    if blas.has_the_sums(weights, rows, work):
        blas.combine(weights, rows, out, work)
    else:
        span = span_length(width, work, 8 * STEP, 32)
        arguments = *_real_sums(weights), tuple(rows), span, out
        share_out(_combine, (array.dtype, out.dtype), -(-width // span), *arguments)
