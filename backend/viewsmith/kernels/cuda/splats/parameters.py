"""The passes over splats, a thread to each: projecting them and updating them."""

import triton
import triton.language as tl

from viewsmith.kernels.cuda import ops
from viewsmith.kernels.cuda.compiler import bind
from viewsmith.kernels.cuda.lanes import load_quad, store_quad
from viewsmith.kernels.cuda.splats import uniforms
from viewsmith.kernels.cuda.splats.tiles import GROUP, TILE
from viewsmith.kernels.formulas.splats import colour as splat_colour
from viewsmith.kernels.formulas.splats import descent, layout, projection
from viewsmith.kernels.formulas.splats.layout import DensifyStats, Geometry, Sums

_HIDDEN = tl.constexpr(3e38)  # The depth of a splat that does not show

_colour, _descent, _layout, _projection = map(bind, (splat_colour, descent, layout, projection))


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
def _load_geometry(own: tl.tensor, mask: tl.tensor) -> Geometry:
    return _projection.geometry_of(_load_rows(own, 0, _layout.GEOMETRY_ROWS, mask))


@triton.jit
def _load_harmonics(own: tl.tensor, count: tl.tensor, mask: tl.tensor) -> tl.tuple:
    """Those of functions past `count` are zero."""
    coefficients = _load_rows(own, _layout.HARMONICS, 3, mask)
    for function in tl.static_range(1, _layout.FUNCTIONS):
        coefficients += _load_rows(own, _layout.HARMONICS + 3 * function, 3, tl.where(mask, count, 0) > function)
    return coefficients


@triton.jit
def project(integers: tl.tensor, reals: tl.tensor, projected: tl.tensor, depths: tl.tensor, spans: tl.tensor) -> None:
    """The outputs have a place for each thread. `spans` has three rows: the first tile, the columns and the tiles."""
    splat, room = tl.program_id(0) * GROUP + tl.arange(0, GROUP), tl.num_programs(0) * GROUP
    exists, camera = splat < uniforms.integer(integers, uniforms.SPLATS), uniforms.camera(reals)
    own = _first_row(uniforms.array(integers, uniforms.PARAMETERS, tl.float32), splat, _layout.PARAMETER_ROWS)
    geometry = _load_geometry(own, exists)
    visible, shape, depth, box = _projection.footprint(geometry, camera)
    visible &= exists & _projection.is_kept(
        splat, uniforms.integer(integers, uniforms.DROPOUT_SEED), tl.load(reals + uniforms.KEEP_PROBABILITY)
    )
    coefficients = _load_harmonics(own, uniforms.integer(integers, uniforms.HARMONICS), visible)
    usable, colour = _colour.seen_from(camera, geometry.position, coefficients)
    visible &= usable
    row = projected + splat * _layout.PROJECTED
    store_quad(row, (shape.x, shape.y, shape.p, shape.q), visible)
    store_quad(row + 4, (shape.r, shape.log2_opacity, depth, depth), visible)
    store_quad(row + 8, (colour[0], colour[1], colour[2], colour[2]), visible)
    tl.store(depths + splat, tl.where(visible, depth, _HIDDEN))
    first_x, last_x, first_y, last_y = box
    left, top = ops.to_int(first_x) // TILE, ops.to_int(first_y) // TILE
    columns, rows = ops.to_int(last_x) // TILE - left + 1, ops.to_int(last_y) // TILE - top + 1
    tl.store(spans + splat, top * tl.cdiv(uniforms.integer(integers, uniforms.WIDTH), TILE) + left)
    tl.store(spans + room + splat, tl.where(visible, columns, 1))
    tl.store(spans + 2 * room + splat, tl.where(visible, columns * rows, 0))


@triton.jit
def update(integers: tl.tensor, reals: tl.tensor, splat_sums: tl.tensor) -> None:
    """`splat_sums` has a row for each thread. Every load comes before the first store, so they all overlap."""
    splat = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    row, exists = splat_sums + splat * _layout.SUMS_STRIDE, splat < uniforms.integer(integers, uniforms.SPLATS)
    sums = Sums(*(load_quad(row, exists) + load_quad(row + 4, exists) + load_quad(row + 8, exists)))
    shows, count, rates = sums.contribution > 0.0, uniforms.integer(integers, uniforms.HARMONICS), uniforms.rates(reals)
    own = _first_row(uniforms.array(integers, uniforms.PARAMETERS, tl.float32), splat, _layout.PARAMETER_ROWS)
    state = _first_row(uniforms.array(integers, uniforms.STATE, tl.float32), splat, _layout.STATE_ROWS)
    geometry, coefficients = _load_geometry(own, shows), _load_harmonics(own, count, shows)
    projected, gradients, basis, d_colour = _descent.backward(geometry, coefficients, uniforms.camera(reals), sums)

    correction = _descent.bias_correction(_load_rows(state, _layout.BIAS_CORRECTION, 1, shows)[0], shows, rates)
    stats = DensifyStats(*_load_rows(state, _layout.ABSGRAD, _layout.STATS, shows))
    means = _load_rows(state, _layout.EXP_AVG, _layout.MOMENTS, shows)
    squares = _load_rows(state, _layout.EXP_AVG_SQ, _layout.MOMENTS, shows)
    _store_rows(state, _layout.BIAS_CORRECTION, (correction,), shows)
    _store_rows(state, _layout.ABSGRAD, _descent.densify_stats(stats, projected, sums, shows), shows)
    unit_moves, new_squares = (), ()
    for at in tl.static_range(_layout.MOMENTS):
        move, mean, square = _descent.unit_step(gradients[at], means[at], squares[at], shows, correction, rates)
        _store_rows(state, _layout.EXP_AVG + at, (mean,), shows)
        unit_moves += (move,)  # type: ignore[assignment]
        new_squares += (square,)  # type: ignore[assignment]
    _store_rows(state, _layout.EXP_AVG_SQ, new_squares, shows)

    moves = _descent.descent_of(unit_moves)
    _store_rows(own, 0, _descent.moved(geometry, projected, moves, rates), shows)
    for channel in tl.static_range(3):
        dc = _descent.moved_dc(coefficients[channel], moves.sh_dc[channel], rates)
        _store_rows(own, _layout.HARMONICS + channel, (dc,), shows)
        move = _descent.rest_move(
            d_colour[channel], new_squares[_layout.DC_MOMENTS + channel], shows, correction, rates
        )
        for function in tl.static_range(1, _layout.FUNCTIONS):
            rest, counts = coefficients[3 * function + channel], tl.where(shows, count, 0) > function
            rest = _descent.moved_rest(rest, basis[function], move, rates)
            _store_rows(own, _layout.HARMONICS + 3 * function + channel, (rest,), counts)
