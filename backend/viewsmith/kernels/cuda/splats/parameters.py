"""The passes over splats, a thread to each: projecting them and updating them."""

import triton
import triton.language as tl

from viewsmith.kernels.cuda import ops
from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.lanes import load_numbers, load_quad, store_quad
from viewsmith.kernels.cuda.splats import uniforms
from viewsmith.kernels.cuda.splats.tiles import GROUP, TILE
from viewsmith.kernels.formulas import harmonics, vectors
from viewsmith.kernels.formulas.splats import colour as splat_colour
from viewsmith.kernels.formulas.splats import descent, layout, projection

_HIDDEN = tl.constexpr(3e38)  # The depth of a splat that does not show

_harmonics, _colour, _descent = map(bind, (harmonics, splat_colour, descent))
_layout, _projection, _vectors = map(bind, (layout, projection, vectors))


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
def _load_harmonics(own: tl.tensor, count: tl.tensor, mask: tl.tensor) -> tl.tuple:
    """16 colours, of which those past `count` are zero."""
    colours = (_load_rows(own, _layout.HARMONICS, 3, mask),)
    for function in tl.static_range(1, 16):
        counts = tl.where(mask, count, 0) > function
        colours += (_load_rows(own, _layout.HARMONICS + 3 * function, 3, counts),)  # type: ignore[assignment]
    return colours


@triton.jit
def _sum_harmonics(colours: tl.tuple, basis: tl.tuple) -> tl.tuple:
    total = _vectors.scaled(colours[0], basis[0])
    for function in tl.static_range(1, 16):
        total = _vectors.plus_scaled(total, colours[function], basis[function])
    return total


@triton.jit
def project(integers: tl.tensor, reals: tl.tensor, projected: tl.tensor, depths: tl.tensor, spans: tl.tensor) -> None:
    """The outputs have a place for each thread. `spans` has three rows: the first tile, the columns and the tiles."""
    splat, room = tl.program_id(0) * GROUP + tl.arange(0, GROUP), tl.num_programs(0) * GROUP
    exists, camera = splat < uniforms.integer(integers, uniforms.SPLATS), uniforms.camera(reals)
    own = _first_row(uniforms.array(integers, uniforms.PARAMETERS, tl.float32), splat, _layout.PARAMETER_ROWS)
    geometry = _load_geometry(own, exists)
    visible, shape, box = _projection.footprint(geometry, camera)
    visible &= exists & _projection.is_kept(
        splat, uniforms.integer(integers, uniforms.SEED), tl.load(reals + uniforms.KEPT)
    )
    unit, _ = _colour.direction(geometry[0], camera)
    colours = _load_harmonics(own, uniforms.integer(integers, uniforms.HARMONICS), visible)
    usable, colour = _colour.shown(_sum_harmonics(colours, _harmonics.basis(unit[0], unit[1], unit[2])))
    visible &= usable
    row = projected + splat * _layout.PROJECTED
    store_quad(row, shape[0:4], visible)
    store_quad(row + 4, (shape[4], shape[5], shape[6], shape[6]), visible)
    store_quad(row + 8, (colour[0], colour[1], colour[2], colour[2]), visible)
    tl.store(depths + splat, tl.where(visible, shape[6], _HIDDEN))
    left, top = ops.to_int(box[0]) // TILE, ops.to_int(box[2]) // TILE
    columns, rows = ops.to_int(box[1]) // TILE - left + 1, ops.to_int(box[3]) // TILE - top + 1
    tl.store(spans + splat, top * tl.cdiv(uniforms.integer(integers, uniforms.WIDTH), TILE) + left)
    tl.store(spans + room + splat, tl.where(visible, columns, 1))
    tl.store(spans + 2 * room + splat, tl.where(visible, columns * rows, 0))


@triton.jit
def update(integers: tl.tensor, reals: tl.tensor, splat_sums: tl.tensor) -> None:
    """`splat_sums` has a row for each thread. Every load comes before the first store, so they all overlap."""
    splat = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    row, exists = splat_sums + splat * _layout.SUMS_STRIDE, splat < uniforms.integer(integers, uniforms.SPLATS)
    sums = load_quad(row, exists) + load_quad(row + 4, exists) + load_quad(row + 8, exists)
    shows, count = sums[11] > 0.0, uniforms.integer(integers, uniforms.HARMONICS)
    camera, rates = uniforms.camera(reals), load_numbers(reals + uniforms.RATES, uniforms.RATES_COUNT)
    own = _first_row(uniforms.array(integers, uniforms.PARAMETERS, tl.float32), splat, _layout.PARAMETER_ROWS)
    own_state = _first_row(uniforms.array(integers, uniforms.STATE, tl.float32), splat, _layout.STATE_ROWS)
    geometry, colours = _load_geometry(own, shows), _load_harmonics(own, count, shows)
    seen = _projection.project(geometry, camera)

    unit, nearness = _colour.direction(geometry[0], camera)
    basis, slopes = _harmonics.basis(unit[0], unit[1], unit[2]), _colour.basis_slopes(unit[0], unit[1], unit[2])
    d_colour = _colour.unclamped(_sum_harmonics(colours, basis), sums[6:9])
    d_direction = slopes[0]
    for function in tl.static_range(1, 16):
        d_direction = _vectors.plus_scaled(d_direction, slopes[function], _vectors.dot(colours[function], d_colour))
    through_colour = _colour.position_gradient(unit, nearness, d_direction)
    gradients = _descent.flattened(seen, _projection.gradients(seen, camera, sums), through_colour, d_colour)

    bias_correction = _descent.bias_corrected(_load_rows(own_state, _layout.BIAS_CORRECTION, 1, shows)[0], shows, rates)
    tallies = _descent.densify_stats(_load_rows(own_state, _layout.ABSGRAD, 3, shows), seen, sums, shows)
    moments, moves, squares = _load_rows(own_state, _layout.EXP_AVG, 26, shows), (), ()
    _store_rows(own_state, _layout.BIAS_CORRECTION, (bias_correction, tallies[0], tallies[1], tallies[2]), shows)
    for at in tl.static_range(13):
        move, mean, square = _descent.unit_step(
            gradients[at], moments[at], moments[13 + at], shows, bias_correction, rates
        )
        _store_rows(own_state, _layout.EXP_AVG + at, (mean,), shows)
        moves, squares = moves + (move,), squares + (square,)  # type: ignore[assignment]  # noqa: RUF005
    _store_rows(own_state, _layout.EXP_AVG_SQ, squares, shows)

    _store_rows(own, 0, _descent.moved(geometry, seen, moves, rates), shows)
    _store_rows(own, _layout.HARMONICS, _vectors.plus_scaled(colours[0], moves[10:13], rates[5]), shows)
    red, green, blue = squares[10:13]  # type: ignore[misc]
    higher = (
        _descent.harmonic_move(d_colour[0], red, shows, bias_correction, rates),
        _descent.harmonic_move(d_colour[1], green, shows, bias_correction, rates),
        _descent.harmonic_move(d_colour[2], blue, shows, bias_correction, rates),
    )
    for function in tl.static_range(1, 16):
        moved = (
            _descent.moved_harmonic(colours[function][0], basis[function], higher[0], rates),
            _descent.moved_harmonic(colours[function][1], basis[function], higher[1], rates),
            _descent.moved_harmonic(colours[function][2], basis[function], higher[2], rates),
        )
        _store_rows(own, _layout.HARMONICS + 3 * function, moved, tl.where(shows, count, 0) > function)
