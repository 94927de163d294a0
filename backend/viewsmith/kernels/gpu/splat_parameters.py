"""The passes over splats, a thread to each: projecting them, listing their tiles, and updating them."""

import triton
import triton.language as tl

from viewsmith.kernels.formulas import harmonics, splat_colour, splat_descent, splat_layout, splat_projection, vectors
from viewsmith.kernels.gpu import ops
from viewsmith.kernels.gpu.compiler import bind

TILE = tl.constexpr(8)
GROUP = tl.constexpr(128)  # Splats to a program

_harmonics, _colour, _descent = map(bind, (harmonics, splat_colour, splat_descent))
_layout, _projection, _vectors = map(bind, (splat_layout, splat_projection, vectors))


@triton.jit
def _first_row(blocks: tl.tensor, splat: tl.tensor, rows: tl.constexpr) -> tl.tensor:
    return blocks + (splat // _layout.BLOCK).to(tl.int64) * (rows * _layout.BLOCK) + splat % _layout.BLOCK


@triton.jit
def _load_rows(own: tl.tensor, first: tl.constexpr, count: tl.constexpr, mask: tl.tensor) -> tl.tuple:
    rows = (tl.load(own + first * _layout.BLOCK, mask, 0.0),)
    for row in tl.static_range(1, count):
        rows += (tl.load(own + (first + row) * _layout.BLOCK, mask, 0.0),)  # type: ignore[assignment]
    return rows


@triton.jit
def _store_rows(own: tl.tensor, first: tl.constexpr, rows: tl.tuple, mask: tl.tensor) -> None:
    for row in tl.static_range(len(rows)):
        tl.store(own + (first + row) * _layout.BLOCK, rows[row], mask)


@triton.jit
def _load_geometry(own: tl.tensor, mask: tl.tensor) -> tl.tuple:
    rows = _load_rows(own, 0, 11, mask)
    return rows[0:3], rows[3:6], rows[6:10], rows[10]


@triton.jit
def _sum_harmonics(own: tl.tensor, basis: tl.tuple, count: tl.tensor, mask: tl.tensor) -> tl.tuple:
    total = _vectors.scaled(_load_rows(own, _layout.HARMONICS, 3, mask), basis[0])
    for function in tl.static_range(1, 16):
        coefficients = _load_rows(own, _layout.HARMONICS + 3 * function, 3, tl.where(mask, count, 0) > function)
        total = _vectors.plus_scaled(total, coefficients, basis[function])
    return total


@triton.jit(do_not_specialize=["splats", "count", "seed"])
def project(
    parameters: tl.tensor,
    splats: tl.tensor,
    camera: tl.tuple,
    count: tl.tensor,
    seed: tl.tensor,
    kept: tl.tensor,
    projected: tl.tensor,
    spans: tl.tensor,
) -> None:
    """`spans` is [3, splats]: the first tile, the tile columns and the tile count."""
    splat = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    exists, own = splat < splats, _first_row(parameters, splat, _layout.PARAMETER_ROWS)
    geometry = _load_geometry(own, exists)
    visible, shape, box = _projection.footprint(geometry, camera)
    visible = visible & exists & _projection.is_kept(splat, seed, kept)
    unit, _ = _colour.direction(geometry[0], camera)
    usable, colour = _colour.shown(_sum_harmonics(own, _harmonics.basis(unit[0], unit[1], unit[2]), count, visible))
    visible = visible & usable
    for number in tl.static_range(7):
        tl.store(projected + splat * _layout.PROJECTED + number, shape[number], visible)
    for channel in tl.static_range(3):
        tl.store(projected + splat * _layout.PROJECTED + 8 + channel, colour[channel], visible)
    left, top = ops.to_int(box[0]) // TILE, ops.to_int(box[2]) // TILE
    columns, rows = ops.to_int(box[1]) // TILE - left + 1, ops.to_int(box[3]) // TILE - top + 1
    tl.store(spans + splat, top * tl.cdiv(tl.cast(camera[4][0], tl.int32), TILE) + left, exists)
    tl.store(spans + splats + splat, tl.where(visible, columns, 1), exists)
    tl.store(spans + 2 * splats + splat, tl.where(visible, columns * rows, 0), exists)


@triton.jit(do_not_specialize=["splats", "pairs", "tiles_across"])
def list_pairs(
    projected: tl.tensor,
    spans: tl.tensor,
    splats: tl.tensor,
    ends: tl.tensor,
    owners: tl.tensor,
    pairs: tl.tensor,
    tiles_across: tl.tensor,
    keys: tl.tensor,
) -> None:
    """A thread to each pair of a splat and a tile, so a huge splat holds nothing up. Keys sort by tile, then depth."""
    pair = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    exists = pair < pairs
    splat = tl.load(owners + pair, exists, 0)
    columns = tl.load(spans + splats + splat)
    nth = ops.to_int(pair - tl.load(ends + splat)) + tl.load(spans + 2 * splats + splat)
    tile = tl.load(spans + splat) + nth // columns * tiles_across + nth % columns
    depth = tl.load(projected + splat * _layout.PROJECTED + 6).to(tl.int32, bitcast=True)
    tl.store(keys + pair, tile.to(tl.int64) << 32 | depth.to(tl.int64), exists)


@triton.jit(do_not_specialize=["splats", "count"])
def update(
    parameters: tl.tensor,
    state: tl.tensor,
    splats: tl.tensor,
    camera: tl.tuple,
    count: tl.tensor,
    rates: tl.tuple,
    splat_sums: tl.tensor,
) -> None:
    splat = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    shows = tl.load(splat_sums + splat * _layout.SUMS_STRIDE + 11, splat < splats, 0.0) > 0.0
    sums = (tl.load(splat_sums + splat * _layout.SUMS_STRIDE, shows, 0.0),)
    for number in tl.static_range(1, _layout.SUMS):
        sums += (tl.load(splat_sums + splat * _layout.SUMS_STRIDE + number, shows, 0.0),)  # type: ignore[assignment]
    own, own_state = _first_row(parameters, splat, _layout.PARAMETER_ROWS), _first_row(state, splat, _layout.STATE_ROWS)
    geometry = _load_geometry(own, shows)
    seen = _projection.observe(geometry, camera)

    unit, nearness = _colour.direction(geometry[0], camera)
    basis, slopes = _harmonics.basis(unit[0], unit[1], unit[2]), _colour.basis_slopes(unit[0], unit[1], unit[2])
    by_colour = _colour.unclamped(_sum_harmonics(own, basis, count, shows), sums[6:9])
    by_direction = slopes[0]
    for function in tl.static_range(1, 16):
        coefficients = _load_rows(own, _layout.HARMONICS + 3 * function, 3, tl.where(shows, count, 0) > function)
        by_direction = _vectors.plus_scaled(by_direction, slopes[function], _vectors.dot(coefficients, by_colour))
    through_colour = _colour.position_gradient(unit, nearness, by_direction)
    gradients = _descent.flattened(seen, _projection.gradients(seen, camera, sums), through_colour, by_colour)

    warmth = _descent.warmed(_load_rows(own_state, _layout.WARMTH, 1, shows)[0], shows, rates)
    tallies = _descent.tallied(_load_rows(own_state, _layout.STRAIN, 3, shows), seen, sums, shows)
    _store_rows(own_state, _layout.WARMTH, (warmth, tallies[0], tallies[1], tallies[2]), shows)
    moments, moves, squares = _load_rows(own_state, _layout.MEANS, 26, shows), (), ()
    for row in tl.static_range(13):
        move, mean, square = _descent.unit_step(gradients[row], moments[row], moments[13 + row], shows, warmth, rates)
        _store_rows(own_state, _layout.MEANS + row, (mean,), shows)
        moves, squares = moves + (move,), squares + (square,)  # type: ignore[assignment]  # noqa: RUF005
    _store_rows(own_state, _layout.SQUARES, squares, shows)

    _store_rows(own, 0, _descent.moved(geometry, seen, moves, rates), shows)
    base = _vectors.plus_scaled(_load_rows(own, _layout.HARMONICS, 3, shows), moves[10:13], rates[5])
    _store_rows(own, _layout.HARMONICS, base, shows)
    for channel in tl.static_range(3):
        move = _descent.harmonic_move(by_colour[channel], squares[10 + channel], shows, warmth, rates)
        for function in tl.static_range(1, 16):
            at, counts = (
                own + (_layout.HARMONICS + 3 * function + channel) * _layout.BLOCK,
                tl.where(shows, count, 0) > function,
            )
            tl.store(at, tl.load(at, counts, 0.0) + basis[function] * move, counts)
