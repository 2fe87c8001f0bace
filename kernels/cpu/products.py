"""Inner products of rows with vectors: the pass behind every Gram column and matrix.

A tile of each vector is *staged* in the type of the arithmetic, as one or two *planes* that take a
real product each. A complex vector's are itself and its quarter turn, which give the real and the
imaginary part. A 16-bit vector's are its low and high bytes, whose sums fit 32-bit lanes.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gramstream.kernels.cpu import blas
from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.cpu.registers import dots, run_at
from gramstream.kernels.cpu.sharing import PARTIAL_BYTES, next_span, share_out, total
from gramstream.kernels.cpu.tiles import (
    CACHED_BYTES,
    aligned,
    has_contiguous_rows,
    pack_buffer,
    readable,
    slots,
)
from gramstream.kernels.dtypes import double_type
from gramstream.kernels.ring import Rows
from gramstream.kernels.threads import MAX_SPANS, span_length

ROW_BYTES = 1 << 13  # of a tile's row: long enough for the hardware to prefetch
EXACT_RUN = 2048  # products of a 16-bit value and a byte that eight int32 lanes can hold
SPAN_BYTES = 1 << 14  # of a row in one span, at least


@inline
def _stage(source: Any, weights: Any, left: int, size: int, planes: int, staged: Any) -> None:
    """Stage a tile of each vector, and after them their steps."""
    vectors, at, first, count, capacity = source
    for v in range(len(staged) // planes):
        slot = (first + v % count) % capacity
        vector, before = run_at(vectors, slot, at), run_at(vectors, (slot - 1) % capacity, at)
        target, second = run_at(staged, v * planes, 0), run_at(staged, (v + 1) * planes - 1, 0)
        if isinstance(target[0], np.int16):
            for j in range(size):
                second[j] = vector[j] >> 8
            for j in range(size):
                target[j] = vector[j] & 255
        else:
            for j in range(size if v < count else 0):
                target[j] = vector[j]
            for j in range(0 if v < count else size):
                target[j] = vector[j] * 1.0 - before[j]
            for j in range(min(size, len(weights) - left)):
                target[j] *= weights[np.uintp(left + j)]
            if isinstance(target[0], complex):
                for j in range(size):
                    second[j] = complex(target[j].imag, -target[j].real)


@inline
def _choose(staged: Any, size: int, count: int, planes: int, picks: Any) -> int:
    """List in ``picks`` the planes of vectors and steps that need a product, and count them.

    A vector's products are those of the one before plus those of its step. That is as precise as a
    new product while the steps since the last new one are, together, shorter than the vector.
    """
    chosen, drift = 0, 0.0
    for v in range(2 * count):
        if 0 < v < count:
            vector, step = run_at(staged, v * planes, 0), run_at(staged, (count + v) * planes, 0)
            length = 0.0
            for j in range(size):
                length += (vector[j] * vector[j].conjugate()).real
                drift += (step[j] * step[j].conjugate()).real
            if drift < length:
                continue
            drift = 0.0
        for plane in range(v * planes, (v + 1) * planes):
            picks[chosen] = plane
            chosen += 1
    return chosen


@inline
def _keep(block: Any, planes: Any, i: int, sums: Any) -> int:
    for v in range(len(block)):
        for k in range(len(block[0])):
            run_at(sums, planes[v], i)[k] = block[v][k]
    return len(block)


@inline
def _multiply(
    ring: Any, left: int, size: int, staged: Any, picks: Any, skip: int, sums: Any
) -> None:
    """Set ``sums[p, i]`` for each row ``i``, and each plane ``p`` in ``picks[skip * i:]``."""
    rows, first, count, capacity = ring
    ahead = slots(first, count, capacity, np.intp(0))
    for i in range(0, count, 4):
        last = i + 4 >= count
        four, ahead = ahead, slots(first, count, capacity, 0 if last else i + 4)
        p, turn = skip * i, 0
        while p < len(picks):
            # The next rows load while these are in use, unless memory is the limit anyway.
            coming = ((ahead[turn % 4],), left + last * size)
            if len(picks) <= 2:
                coming = ((four[0],), left)
            turn += 1
            if isinstance(staged[0, 0], np.int16):
                pass  # its products need a spare register
            elif len(picks) - p == 3 or len(picks) - p > 4:
                three = picks[p], picks[p + 1], picks[p + 2]
                p += _keep(dots(rows, four, left, staged, three, size, coming), three, i, sums)
                continue
            if len(picks) - p > 1:
                two = picks[p], picks[p + 1]
                p += _keep(dots(rows, four, left, staged, two, size, coming), two, i, sums)
                continue
            if i % 8 == 0 or skip:  # eight rows by the odd plane
                one, eight = (picks[p],), four + slots(first, count, capacity, i + 4)
                _keep(dots(rows, eight, left, staged, one, size, ()), one, i, sums)
            break


@inline
def _gather(sums: Any, picks: Any, planes: int, out: Any) -> None:
    """Complete a tile's ``sums`` where `_choose` left them out, and add them to ``out``."""
    chosen = 0
    for p in range(len(sums)):
        if picks[chosen] == p:
            chosen += 1
        else:
            before, step = run_at(sums, p - planes, 0), run_at(sums, len(sums) // 2 + p, 0)
            for i in range(out.shape[1]):
                run_at(sums, p, 0)[i] = before[i] + step[i]
    for v in range(len(out)):
        low, high = run_at(sums, v * planes, 0), run_at(sums, (v + 1) * planes - 1, 0)
        row = run_at(out, v, 0)
        for i in range(out.shape[1]):
            if isinstance(row[0], complex):
                row[i] += complex(low[i], high[i])
            else:  # integer totals must not pass through float64
                row[i] += out.dtype.type(low[i] if planes == 1 else low[i] + 256 * high[i])


@inline
def _restore_offset(staged: Any, size: int, sums: Any) -> None:
    """Add back the 32,768 that `dots` takes off each uint16 value."""
    for p in range(len(staged)):
        plane, row, whole = run_at(staged, p, 0), run_at(sums, p, 0), np.int32(0)
        for j in range(size):
            whole = np.int32(whole + plane[j])
        for i in range(sums.shape[1]):
            row[i] += 32768 * whole


@kernel
def _products(claims: Any, rings: Any, extras: Any, plan: Any, kind: Any, partials: Any) -> None:
    """Fill the spans' ``partials`` that no other thread has taken; ``kind`` has the staged type."""
    (a, first, count), (b, start, new) = rings
    (weights, arriving), (span, tile, planes, symmetric) = extras, plan
    staged = aligned(partials.shape[1] * planes, tile, kind.dtype)
    a_buffer, b_buffer = pack_buffer(a, tile), pack_buffer(b, tile)
    sums = np.zeros((len(staged), count + 7), type(kind.dtype.type(0).real * 1))
    picks, chosen = np.empty(len(staged), np.intp), len(staged)
    for p in range(chosen):
        picks[p] = p
    part = next_span(claims, np.intp(-1))
    while part >= 0:
        out, stop = partials[part], min((part + 1) * span, a.shape[1])
        for left in range(part * span, stop, tile):
            size = min(tile, stop - left)
            for v in range(len(arriving)):  # stored here, they are in cache for the products
                source, target = run_at(arriving, v, left), run_at(b, (start + v) % len(b), left)
                for j in range(min(size, arriving.shape[1] - left)):
                    target[j] = source[j]
            vectors, at = readable(b, left, size, b_buffer)
            _stage((vectors, at, start, new, len(b)), weights, left, size, planes, staged)
            # Small jobs take every product, so that their bits do not depend on the blocks.
            if not isinstance(staged[0, 0], np.int16) and len(out) > new and len(partials) > 1:
                chosen = _choose(staged, size, new, planes, picks)
            rows, at = readable(a, left, size, a_buffer)
            ring, skip = (rows, first, count, len(a)), symmetric * planes
            _multiply(ring, at, size, staged, picks[:chosen], skip, sums)
            if isinstance(staged[0, 0], np.int16) and isinstance(a[0, 0], np.uint16):
                _restore_offset(staged, size, sums)
            _gather(sums, picks, planes, out)
        for v in range(count * symmetric):
            for i in range(v):
                out[i, v] = out[v, i].conjugate()
            out[v, v] = out[v, v].real
        part = next_span(claims, part)


_UNWEIGHTED = np.empty(0)


@functools.lru_cache(256)
def _plan(
    types: tuple[np.dtype, np.dtype, np.dtype], shape: tuple[int, int], width: int, packed: int
) -> tuple[Any, ...]:
    """Return the span, tile and planes for sums of ``shape``, and an array of the staged type.

    ``types`` are those of the rows, the vectors and the arithmetic. ``packed`` counts copied rows.
    """
    (a, b, sums), exact = types, types[2].kind == "i"
    kind = np.empty(0, np.int16 if exact else sums)
    planes = b.itemsize if exact else sums.itemsize // 8
    count = shape[0] * planes
    most = PARTIAL_BYTES // (shape[0] * shape[1] * sums.itemsize)
    most = min(MAX_SPANS, most, max(width * a.itemsize // SPAN_BYTES, 2))
    span = span_length(width, width * shape[1] * max(a.itemsize, count / 2) / 2, 256, most)
    fitting = CACHED_BYTES // max(count * kind.itemsize, 2 * packed * a.itemsize)
    tile = min(ROW_BYTES // a.itemsize, max(fitting // 64, 2 if count <= 2 else 4) * 64, span)
    return span, min(tile, EXACT_RUN) if exact and a.itemsize > 1 else tile, planes, kind


def products(
    rows: Rows, vectors: Rows, out: np.ndarray, steps: bool, weights: Any, arriving: Any = None
) -> None:
    """Do `gramstream.kernels.launch.products`, reading the rows once.

    ``arriving`` holds the vectors' values, if the same pass is to store them first.
    """
    a, b, width = rows.array, vectors.array, rows.array.shape[1]
    weights = _UNWEIGHTED if weights is None else weights
    if not steps and arriving is None and blas.has_the_products(rows, vectors, out):
        blas.products(rows, vectors, weights, out)
        return
    types = a.dtype, b.dtype, double_type(out.dtype) if steps else out.dtype
    packed = 0 if has_contiguous_rows(a) else len(a)
    span, tile, planes, kind = _plan(types, out.shape, width, packed)
    partials = np.zeros((-(-width // span) or 1, *out.shape), out.dtype)
    rings = tuple(rows), tuple(vectors)
    extras = weights, b[:0] if arriving is None else arriving
    plan = span, tile, planes, vectors is rows and not steps
    variant = types, out.dtype, weights.dtype, extras[1].dtype
    share_out(_products, variant, len(partials), rings, extras, plan, kind, partials)
    out[...] = total(partials)
