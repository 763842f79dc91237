"""Planning launches for GPUs that are only described, and compiling what is planned."""

import random
import re
import sys
from math import prod

import numpy as np
import pytest
from fuse_backends import cuda, rocm
from fuse_backends.gpu import elementwise as gpu_elementwise
from fuse_backends.gpu import rows as gpu_rows
from fuse_backends.gpu.hardware import H100, MI300X
from fuse_backends.gpu.plan import Plan, Stage, Task, divider
from fuse_backends.gpu.routines import attempt, choose, routines
from gpu_cases import GPUS, PROGRAMS, TINY, code_of
from toolchain import need_compiler

import fuse
from fuse.base import backend
from fuse.base.backend import Problem
from fuse.base.errors import CompileError, DeviceError, MissingCompilerError

pytestmark = pytest.mark.cpu


def dense(shape, order=None):
    """The strides of an array whose axes lie in memory in this order, slowest first."""
    order = list(order or range(len(shape)))
    return tuple(prod(shape[a] for a in order[order.index(k) + 1 :]) for k in range(len(shape)))


def task(program, shape, x=None, y=None, hardware=H100, aligned=True, reduced=1):
    code = code_of(program)
    reduced *= program != "elementwise"
    per_row = dense(shape[: len(shape) - reduced]) + (0,) * reduced
    x = x or dense(shape)
    outputs = [per_row if operand.per_row else dense(shape) for operand in code.operands[2:]]
    return Task(code, Problem(shape, reduced, (x, y or x, *outputs), False), hardware, aligned)


@pytest.mark.parametrize(
    ("program", "shape", "strides", "routine"),
    [
        ("elementwise", (10**7 + 1,), None, "packs"),
        ("elementwise", (10**6,), (3,), "packs"),
        ("elementwise", (4096, 3000), (1, 4096), "tiles"),
        ("elementwise", (4096, 3), (1, 4096), "packs"),
        ("reduce", (10**5, 100), None, "rows"),
        ("reduce", (1, 10**7), None, "split_rows"),
        ("reduce", (1, 1000), None, "rows"),
        ("reduce", (10**6, 100), (1, 10**6), "columns"),
        ("reduce", (50, 200_000), (1, 50), "split_columns"),
        ("reduce", (60_000, 32), (0, 8), "columns"),
        ("passes", (8192, 1024), None, "resident_rows"),
        ("passes", (8192, 8192), None, "rows"),
        ("passes", (100, 50257), None, "long_rows"),
        ("scan", (1, 10**7), None, "split_rows"),
        ("scan", (10**4, 1000), None, "rows"),
    ],
)
def test_the_routine_fits_the_shape(program, shape, strides, routine):
    for hardware in GPUS[:3]:
        assert choose(task(program, shape, strides, hardware=hardware))[0] == routine


def random_task(rng, hardware):
    program = rng.choice(list(PROGRAMS))
    rank = rng.randint(1 if program == "elementwise" else 2, 5)
    bits = rng.uniform(0, 17 if hardware is TINY else 36)
    cuts = sorted(rng.uniform(0, bits) for _ in range(rank - 1))
    shape = tuple(round(2 ** (b - a)) for a, b in zip([0, *cuts], [*cuts, bits]))
    x, y = (
        tuple(
            s * rng.choice([1, 1, 1, 0, -1, 2]) for s in dense(shape, rng.sample(range(rank), rank))
        )
        for _ in "xy"
    )
    reduced = 1 if program in ("scan", "elementwise") else rng.randint(1, rank - 1)
    return task(program, shape, x, y, hardware, rng.random() < 0.7, reduced)


def check_plan(job, plan):
    chosen, hardware, rank = plan.blueprint, job.hardware, len(job.problem.shape)
    assert chosen.block <= hardware.max_block and chosen.block % hardware.warp_size == 0
    assert plan.shared_bytes <= hardware.shared_bytes
    assert job.aligned or set(chosen.alignments(job.code)) == {1}
    assert chosen.index_bytes == 8 or max(job.count, job.length) < 2**31

    blocks = dict.fromkeys(Stage, 0)
    for launch in plan.launches:
        assert 0 < launch.blocks <= hardware.max_grid
        assert launch.blocks * chosen.block <= hardware.max_grid_threads
        assert launch.first_block == blocks[launch.stage] and chosen.block % launch.group == 0
        blocks[launch.stage] += launch.blocks
    budget = backend.GRID_BYTES + rank * (backend.GRID_BYTES_PER_AXIS + 8 * len(job.code.operands))
    assert 8 + len(plan.grid(launch)) <= budget

    first = plan.launches[0]
    lanes = chosen.width * chosen.depth
    covered = blocks[first.stage] * chosen.block
    if job.problem.reduced:
        assert covered // first.group >= job.count * plan.pieces
        assert chosen.layout != "resident" or first.group * lanes >= job.length
    else:
        assert covered * lanes >= job.count
    if plan.scratch_bytes:
        assert (plan.pieces - 1) * plan.piece_length < job.length <= plan.pieces * plan.piece_length
        assert plan.scratch_bytes <= 16 * hardware.threads * backend.STATE_BYTES


@pytest.mark.parametrize("hardware", GPUS, ids=lambda hardware: hardware.name)
def test_every_plan_is_within_limits_and_every_refusal_has_a_reason(hardware):
    rng, accepted = random.Random(0), set()
    for _ in range(600):
        job = random_task(rng, hardware)
        for routine in routines(job):
            plan = attempt(routine, job)
            if isinstance(plan, Plan):
                check_plan(job, plan)
                accepted.add(routine)
            else:
                assert len(plan.reason.split()) > 3
                assert routine not in (gpu_elementwise.elements, gpu_rows.rows)
    assert len(accepted) == (8 if hardware is TINY else 9)  # it has no large block


def test_sizes_share_a_blueprint():
    sizes = [1, 7, 1000, 1001, 10**6 + 3, 2**30]
    assert len({choose(task("elementwise", (n,)))[1].blueprint for n in sizes}) == 1
    shapes = [(10**6, 20), (1000, 1000), (1, 10**8 + 1), (8, 10**6)]
    tasks = [task("reduce", shape, (shape[1] * (shape[0] > 1), 1)) for shape in shapes]
    assert len({choose(job)[1].blueprint for job in tasks}) == 1


def test_indices_are_wide_only_when_they_must_be():
    def index_bytes(*args):
        return choose(task(*args))[1].blueprint.index_bytes

    assert index_bytes("elementwise", (2 * 10**9,)) == 4
    assert index_bytes("elementwise", (2**31,)) == 8
    assert index_bytes("elementwise", (3,), (-(2**30),)) == 8
    assert index_bytes("reduce", (2**20, 2**20), (0, 1)) == 4


def test_a_grid_past_hips_thread_limit_is_cut():
    plan = choose(task("elementwise", (2**36,), hardware=MI300X))[1]
    assert [launch.blocks for launch in plan.launches] == [2**24 - 1, 2**24 - 1, 2]


@pytest.mark.parametrize("bits", [32, 64])
def test_multiply_and_shift_divides(bits):
    rng, top = random.Random(bits), 2 ** (bits - 1) - 1
    for extent in [
        1,
        2,
        3,
        7,
        top,
        *(rng.randint(1, top >> rng.randrange(bits - 1)) for _ in range(300)),
    ]:
        _, multiplier, shift = divider(extent, bits)
        assert multiplier < 2**bits
        for n in (0, extent - 1, extent, top // extent * extent - 1, top, rng.randint(0, top)):
            assert ((n * multiplier >> bits) + n) % 2**bits >> shift == n // extent


@pytest.fixture
def fresh_compilers():
    for module in (cuda, rocm):
        module._compiler.cache_clear()


def compiler_of(module):
    need_compiler("cuda" if module is cuda else "rocm")
    return module._compiler()


@pytest.mark.parametrize("program", ["elementwise", "passes", "scan"])
def test_standalone_text_needs_no_options_or_headers(program):
    job = task(program, (500, 500), (1, 500) if program == "elementwise" else None)
    text = cuda.standalone(job.code, job.problem)
    assert text == rocm.standalone(job.code, job.problem) and "#include" not in text
    ptx = compiler_of(cuda).build(text, [], "sm_999").assembly
    assert "mul.rn.f32" in ptx and not re.search(r"\b(fma\.rn|mul)\.f32", ptx)
    # With no card, HIPRTC has no target to default to.
    binary, _, log = compiler_of(rocm).build(text, ["--offload-arch=gfx1100"], "")
    assert (binary[:4], log) == (b"\x7fELF", "")


def test_a_gpu_newer_than_nvrtc_gets_ptx():
    compiler_of(cuda)
    job = task("elementwise", (99,))
    known, future = (cuda.compile_for(job.code, job.problem, t) for t in ("sm_90", "sm_990"))
    assert known.binary[:4] == b"\x7fELF" and "registers" in known.log and "spill" in known.log
    assert future.binary == future.assembly.encode() + b"\0"
    with pytest.raises(CompileError, match="and later, not for sm_35"):
        cuda.compile_for(job.code, job.problem, "sm_35")


@pytest.mark.parametrize(("module", "target"), [(cuda, "sm_90"), (rocm, "gfx942")])
def test_a_failed_compile_shows_the_log(module, target):
    compiler = compiler_of(module)
    with pytest.raises(CompileError, match=rf"(?s){target}.*no_such_name"):
        compiler.build("int x = no_such_name;", compiler.options(target, False), target)
    with pytest.raises(ValueError, match="they look like"):
        compiler.options(f"{target} -include x", False)


@pytest.mark.parametrize(("module", "extra"), [(cuda, "cuda"), (rocm, "rocm")])
def test_missing_bindings_name_the_extra(module, extra, monkeypatch, fresh_compilers):
    for name in ("hip", "cuda.bindings.driver", "cuda.bindings.nvrtc"):
        monkeypatch.setitem(sys.modules, name, None)
    cure = re.escape(f'pip install ".[{extra}]"')
    with pytest.raises(DeviceError, match=cure):
        module.device_count()
    with pytest.raises(MissingCompilerError, match=cure):
        module.compiler_version()


def test_only_fast_math_contracts():
    compiler_of(cuda)
    x = fuse.asarray(np.ones(99, "f4"))
    for fast in (False, True):
        with fuse.options(fast_math=fast):
            (kernel,) = fuse.explain((x * x + x) / x).kernels
        ptx = kernel.compile("sm_90").assembly
        assert ("fma." in ptx, "div.rn.f32" in ptx, ".ftz" in ptx) == (fast, not fast, fast)
