import numpy as np
import pytest

from viewsmith.kernels.cpu import lanes, ops
from viewsmith.kernels.cpu.compiler import kernel


@kernel
def _functions(x, out):
    a = lanes.load(x, 0)
    lanes.store(out, 0, ops.exp(-a))
    lanes.store(out, 16, ops.log(a))
    lanes.store(out, 32, ops.where((a > 1) & ~(a >= 9.0), 1 / ops.sqrt(a), ops.floor(a) - 2))
    lanes.store(out, 48, (ops.to_int(a * 1000) * -1640531535 ^ lanes.lane_numbers()) & 1023)
    out[4, 0] = lanes.total(a)
    out[4, 1] = lanes.bits(a < 1.0)
    out[4, 2] = ops.maximum(ops.exp(x[3]), 0)


def test_lanes_compute_what_numpy_does():
    x = np.geomspace(1e-3, 40, 16, dtype=np.float32)
    out = np.zeros((5, 16), np.float32)
    _functions(x, out)
    assert out[0] == pytest.approx(np.exp(-x), rel=1e-5, abs=0)
    assert out[1] == pytest.approx(np.log(x), abs=1e-6)
    assert out[2] == pytest.approx(np.where((x > 1) & (x < 9), x**-0.5, np.floor(x) - 2))
    assert (out[3] == ((x * 1000).astype(np.int64) * 2654435761 ^ np.arange(16)) & 1023).all()
    assert out[4, :3] == pytest.approx([x.sum(), 2 ** (x < 1).sum() - 1, np.exp(x[3])], rel=1e-5)


@kernel
def _move_quads(table, rows, components, sums):
    offsets = lanes.load(rows, 0) * 4
    quads = lanes.load_quads(table, 0, offsets)
    for component in range(4):
        lanes.store(components, 16 * component, quads[component])
    lanes.add_quads(sums, 0, offsets, quads)


def test_quads_are_gathered_by_component_and_added_even_where_lanes_collide():
    random = np.random.default_rng(0)
    table, rows = random.random((5, 4), np.float32), random.integers(0, 5, 16, np.int32)
    components, sums = np.zeros((4, 16), np.float32), np.zeros_like(table)
    _move_quads(table, rows, components, sums)
    assert (components == table[rows].T).all()
    assert sums == pytest.approx(table * np.bincount(rows, minlength=5)[:, None])
