"""The CPU's routines, given kernels directly so that any layout can meet any kind of kernel."""

import numpy as np
import pytest
from checks import assert_same
from fuse_backends import cpu
from fuse_backends.cpu import routines as cpu_routines
from numpy.lib.stride_tricks import as_strided

import fuse
from fuse.base.backend import Code, Operand, Problem

pytestmark = pytest.mark.cpu

C_NAMES = {"u1": "u8", "i2": "i16", "i4": "i32", "f4": "f32", "i8": "i64", "c16": "c128"}
EXTENTS = [1, 2, 3, 4, 5, 8, 15, 16, 17, 33, 50, 64, 100, 255, 256, 300, 1031, 5000]


def kernel(family, fields, body, accumulators=0):
    """`fields` are (name, dtype); a name starts with x for in, y for out or i, and R is per row."""
    roles = {"x": "in", "y": "out", "i": "index"}
    operands = [Operand(roles[name[0]], np.dtype(t), name.endswith("R")) for name, t in fields]
    declared = "".join(
        f"Index<{slot}> {name};"
        if operand.role == "index"
        else f"{operand.role.title()}<{C_NAMES[t]}, {slot}> {name};"
        for slot, ((name, t), operand) in enumerate(zip(fields, operands))
    )
    primitive, cursor = ("elementwise", "at") if family == "elementwise" else ("rows", "row")
    source = f"""
        #include "fuse.h"
        namespace fuse {{
        struct Args {{ {declared} }};
        extern "C" FUSE_KERNEL fused_kernel(FUSE_PARAM(Args) args, FUSE_PARAM(Grid) grid) {{
          {primitive}(args, grid, [](const Args& a, auto& {cursor}) FUSE_INLINE {{ {body} }});
        }}
        }}"""
    one_pass = body.count("uses(") == 1
    return Code(source, source, family, tuple(operands), 0, 0, accumulators, one_pass, 4, 8, False)


COPIED = ["u1", "i2", "f4", "i8", "c16"]
COPY = kernel(
    "elementwise",
    [(f"x{t}", t) for t in COPIED] + [("i", "i8")] + [(f"y{t}", t) for t in COPIED] + [("y", "i8")],
    "".join(f"auto {t} = at.load(a.x{t});" for t in ("c16", "f4", "u1", "i2"))
    + "auto v = at.load(a.xi8) + 1;"
    + "".join(f"at.store(a.y{t}, {t});" for t in ("c16", "f4", "u1", "i2"))
    + "at.store(a.yi8, v); at.store(a.y, at.load(a.i));",
)
ONE_PASS = kernel(
    "reduce",
    [("x", "i4"), ("xR", "i4"), ("i", "i8"), ("y", "i4"), ("y0R", "i4"), ("y1R", "i8")],
    """auto w = row.load(a.xR);
    auto r0 = start<Sum, i32>(row);
    auto r1 = start<ArgMin, i32>(row);
    row.pass(uses(a.x, a.i, a.y), into(r0, r1), [&](auto& at) FUSE_INLINE {
      auto v = at.load(a.x);
      at.add(r0, v * w);
      at.add(r1, v, at.load(a.i));
      at.store(a.y, v + 1);
    });
    if (row.partial()) return;
    row.store(a.y0R, r0.result() + w);
    row.store(a.y1R, r1.result());""",
    accumulators=2,
)
THREE_PASSES = kernel(
    "reduce",
    [("x", "i4"), ("x1", "i2"), ("y", "i4"), ("yR", "i4")],
    """auto r0 = start<Max, i32>(row);
    row.pass(uses(a.x), into(r0), [&](auto& at) FUSE_INLINE { at.add(r0, at.load(a.x)); });
    if (row.partial()) return;
    auto top = r0.result();
    auto r1 = start<Sum, i32>(row);
    row.pass(uses(a.x, a.x1), into(r1), [&](auto& at) FUSE_INLINE {
      at.add(r1, (top - at.load(a.x)) * cast<i32>(at.load(a.x1)));
    });
    if (row.partial()) return;
    auto total = r1.result();
    row.pass(uses(a.x, a.y), into(), [&](auto& at) FUSE_INLINE {
      at.store(a.y, at.load(a.x) + total);
    });
    if (row.partial()) return;
    row.store(a.yR, top);""",
    accumulators=2,
)
SCAN = kernel(
    "scan",
    [("x", "i4"), ("x1", "f4"), ("y", "i4"), ("y1", "f4")],
    """auto r0 = start<Sum, i32>(row);
    auto r1 = start<Max, f32>(row);
    row.scan(uses(a.x, a.x1, a.y, a.y1), into(r0, r1), [&](auto& at) FUSE_INLINE {
      auto v0 = at.scan(r0, at.load(a.x));
      auto v1 = at.scan(r1, at.load(a.x1));
      at.store(a.y, v0);
      at.store(a.y1, v1);
    });""",
    accumulators=2,
)


class Case:
    """Random operands over a random space, each in a buffer that is exactly as large as it."""

    def __init__(self, rng, code, reduced):
        self.rng, self.code, self.reduced = rng, code, reduced
        rank = reduced + rng.integers(1, 3 if reduced else 5)
        self.shape = (10**9,)
        while np.prod(self.shape) > 60_000:
            self.shape = tuple(map(int, rng.choice(EXTENTS, rank)))
        self.axes = tuple(range(rank - reduced, rank))
        self.order = rng.permutation(rank) if rng.random() < 0.5 and reduced else np.arange(rank)
        self.tidy = rng.choice([0.3, 0.8, 1])
        self.strides, self.buffers, self.views, self.starts = [], [], [], []
        for operand in code.operands:
            self.add(operand)
        self.in_place = rng.random() < 0.3
        if self.in_place:  # the first output of its type overwrites an input
            source = 3 if code is COPY else 0
            twin = code.operands[source]._replace(role="out")
            for each in (self.strides, self.buffers, self.views, self.starts):
                each[source] = each[code.operands.index(twin)]

    def add(self, operand):
        rng = self.rng
        tidy = rng.random() < self.tidy
        shape = [1 if operand.per_row and i in self.axes else n for i, n in enumerate(self.shape)]
        # Which operands are the same in all rows is a compile-time choice, so few may be.
        fixed = () if not self.reduced or operand.role == "index" else (0,)
        strides, step = [0] * len(shape), 1
        for axis in reversed(
            self.order if tidy or rng.random() < 0.5 else rng.permutation(len(shape))
        ):
            factor = 1 if tidy else int(rng.choice([1, 1, 1, 1, -1, 2, -3, 0, 0]))
            if factor == 0 and (operand.role == "out" or axis in fixed):
                factor = 1
            if not (operand.per_row and axis in self.axes):
                strides[axis] = step * factor
            step = step * (abs(factor) * shape[axis] or 1) + (not tidy and rng.random() < 0.2)
        reach = [stride * (n - 1) for stride, n in zip(strides, shape)]
        start, size = -sum(min(0, r) for r in reach), sum(map(abs, reach)) + 1
        buffer = np.arange(size) if operand.role == "index" else rng.integers(-999, 999, size)
        buffer = buffer.astype(operand.dtype)
        if buffer.dtype.kind == "c":
            buffer.imag = rng.random(size)
        self.strides.append(tuple(strides))
        self.buffers.append(buffer)
        self.starts.append(start)
        self.views.append(as_strided(buffer[start:], shape, [s * buffer.itemsize for s in strides]))

    def check(self, reference):
        """Launches, and compares whole buffers so that a store between elements shows too."""
        roles = [operand.role for operand in self.code.operands]
        before = [buffer.copy() for buffer in self.buffers]
        inputs = [view.copy() for view, role in zip(self.views, roles) if role != "out"]
        outputs = [view for view, role in zip(self.views, roles) if role == "out"]
        for view, result in zip(outputs, reference(self.axes, *inputs), strict=True):
            view[...] = result
        want = [buffer.copy() for buffer in self.buffers]
        for buffer, old in zip(self.buffers, before):
            buffer[...] = old
        problem = Problem(self.shape, self.reduced, tuple(self.strides), self.in_place)
        addresses = [
            start if role == "index" else view.ctypes.data
            for role, start, view in zip(roles, self.starts, self.views)
        ]
        launcher = cpu.open_device(0).prepare(self.code, problem)
        launcher(addresses, b"", 0)
        settings = cpu.launch_settings(self.code, problem, "cpu")
        for slot, (got, wanted) in enumerate(zip(self.buffers, want)):
            assert np.array_equal(got, wanted), (slot, problem, settings)
        pieces = settings["blocks"]["across" not in settings["routine"]]
        return launcher, (settings["routine"], pieces > 1)


def copy(axes, u1, i2, f4, i8, c16, index):
    return u1, i2, f4, i8 + 1, c16, index


def one_pass(axes, x, w, index):
    lowest = np.where(x == x.min(axes, keepdims=True), index, 2**62).min(axes, keepdims=True)
    return x + 1, (x * w).sum(axes, np.int32, keepdims=True) + w, lowest


def three_passes(axes, x, weights):
    top = x.max(axes, keepdims=True)
    return x + ((top - x) * weights).sum(axes, np.int32, keepdims=True), top


def scan(axes, x, z):
    return np.cumsum(x, -1, np.int32), np.maximum.accumulate(z, -1)


ROW_ROUTINES = {
    f"{lanes} rows{how}" for lanes in ("along", "across") for how in ("", ", pass by pass")
}
SMALL_LIMITS = {
    "STAGING_BYTES": 2048,
    "ROW_BYTES": 8192,
    "STREAM_BYTES": 0,
    "SKEWED_BYTES": 0,
    "LONG_RUN": 128,
    "LONG_TILE": 512,
    "THREAD_WORTH": 10,
    "BLOCK_LEAST": 100,
    "PIECE_LEAST": 10,
}


@pytest.mark.parametrize(
    ("code", "reference", "reduced", "routines"),
    [
        pytest.param(COPY, copy, [0], {"flat", "lines", "tiled"}, id="elementwise"),
        pytest.param(ONE_PASS, one_pass, [1, 1, 2, 3], ROW_ROUTINES, id="one pass"),
        pytest.param(THREE_PASSES, three_passes, [1, 1, 2], ROW_ROUTINES, id="three passes"),
        pytest.param(SCAN, scan, [1], ROW_ROUTINES, id="scan"),
    ],
)
def test_random_layouts(code, reference, reduced, routines, monkeypatch):
    rng = np.random.default_rng(0)
    launchers, seen = [], set()
    monkeypatch.setattr(cpu.elementwise, "VARIANT_LEAST", 10**9)  # each broadcast would be compiled
    # Small limits make small problems split, stream and use threads as large ones do.
    for limits in ({}, SMALL_LIMITS):
        for name, value in limits.items():
            for module in (cpu.plan, cpu.tiling, cpu.elementwise, cpu.rows):
                if hasattr(module, name):
                    monkeypatch.setattr(module, name, value)
        for _ in range(400):
            launcher, routine = Case(rng, code, int(rng.choice(reduced))).check(reference)
            launchers.append(launcher)  # so that its kernel stays loaded
            seen.add(routine)
    assert {name for name, _ in seen} == routines
    whole = {"lines", "along rows", "across rows"}  # these never split a line
    assert {name for name, split in seen if split} == routines - whole


@pytest.mark.parametrize(("batch", "others"), [(1, 131), (3, 256)])
def test_all_pairs(batch, others):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(0, 9, (batch, n, 21)).astype("f4") for n in (40, others))

    def distances(xp):
        gaps = abs(xp.asarray(a)[:, :, None] - xp.asarray(b)[:, None])
        return gaps.sum(-1), (gaps - gaps.max(-1, keepdims=True)).min(-1)

    (kernel,) = fuse.explain(*distances(fuse)).kernels
    assert cpu.launch_settings(kernel.code, kernel.problem, "cpu")["routine"] == "all pairs"
    fuse.evaluate(results := distances(fuse))
    assert_same(results, distances(np))


@pytest.mark.parametrize("rows", [1, 100])
def test_empty_rows_give_the_identity(rows):
    w, total, lowest = np.arange(rows, dtype="i4"), np.zeros(rows, "i4"), np.zeros(rows, "i8")
    problem = Problem((rows, 0), 1, ((1, 1), (1, 0), (0, 1), (1, 1), (1, 0), (1, 0)), False)
    addresses = [0, w.ctypes.data, 0, 0, total.ctypes.data, lowest.ctypes.data]
    cpu.open_device(0).prepare(ONE_PASS, problem)(addresses, b"", 0)
    assert np.array_equal(total, w)


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize(
    ("shape", "strides", "name", "split"),
    [
        ((8192, 1024), (1024, 1), "along rows", False),
        ((1, 10**7), (0, 1), "along rows", True),
        ((50, 200_000), (1, 50), "across rows", True),
        ((4096, 4096), (1, 4096), "across rows", True),
        ((10**6, 5), (5, 1), "across rows", False),
    ],
)
def test_lanes_follow_memory_and_few_rows_are_split(shape, strides, name, split, vector_bytes):
    problem = Problem(shape, 1, (strides, strides, strides, (1, 0)), False)
    routine = cpu_routines.choose(THREE_PASSES, problem, vector_bytes)
    along = routine.lines if routine.blueprint.across else routine.lanes
    assert (routine.name, along.block < along.extent) == (name, split)
    assert routine.threads > 8
