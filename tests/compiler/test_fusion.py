"""What is fused, cut, cached and stored, by counts of launches and compiles."""

import gc
import weakref

import numpy as np
import pytest
from checks import assert_same, counted, like_numpy, run_python
from workloads import WORKLOADS

import fuse
from fuse.base.settings import recording
from fuse.engine import policy
from fuse.engine.costs import MOST_WORK
from fuse.ir.graph import reachable

HOST = np.random.default_rng(0).uniform(1, 2, (60, 70))
MOST_LAUNCHES = {"squared_error": 3, "logsumexp": 3, "nbody": 3, "standardize": 5}


def keys(*arrays):
    return [kernel.key for kernel in fuse.explain(*arrays).kernels]


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads(name):
    make, function = WORKLOADS[name]
    inputs = make(np.random.default_rng(0), 0.003)
    want = function(np, *inputs)
    with counted() as moved:
        got = function(fuse, *map(fuse.asarray, inputs))
        fuse.evaluate(got)
    assert moved.launches <= MOST_LAUNCHES.get(name, 1)
    if name == "image_blend":
        assert abs(np.asarray(got).astype(int) - want).max() <= 1
    else:
        tolerance = 2e-5 if inputs[0].dtype == np.float32 else 1e-9
        assert_same(got, want, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", ["kmeans_assign", "nbody"])
def test_all_pairs_are_never_stored(name):
    make, function = WORKLOADS[name]
    plan = fuse.explain(function(fuse, *map(fuse.asarray, make(np.random.default_rng(0), 1))))
    assert sum(term.nbytes for kernel in plan.kernels for term in kernel.step.outputs) < 10**6


def test_shared_subexpressions_are_computed_once():
    x = fuse.asarray(HOST)
    text = fuse.source(fuse.exp(x) + fuse.exp(x) * x[:], fuse.exp(x) - x)
    assert (text.count("fused_kernel"), text.count("exp("), text.count(".load(")) == (1, 1, 1)


def test_scalars_and_sizes_are_not_part_of_the_kernel():
    def expression(n, a, b):
        x = fuse.asarray(np.arange(n, dtype=np.int32))
        return (x[1:] * a + b) % b + x[:-1] // a + fuse.arange(n - 1)

    assert keys(expression(100, 2, 2)) == keys(expression(777, 0, -1))
    fuse.evaluate(expression(1000, 3, 4), expression(1001, 3, 4), expression(17, 3, 4))
    with counted() as moved:
        for n, a, b in [(1024, 1, 1), (5001, 0, 7), (33, -4, 2**31 - 1)]:
            fuse.evaluate(expression(n, a, b))
    assert (moved.compiles, moved.launches) == (0, 3)


def test_a_second_process_compiles_nothing(tmp_path, device):
    code = "import fuse; print(float(fuse.sum(fuse.arange(99.0) * 2)), fuse.stats().compiles)"
    settings = {"FUSE_CACHE_DIR": str(tmp_path), "FUSE_MIN_KERNEL_SIZE": "0", "FUSE_DEVICE": device}
    assert run_python(code, **settings) == "9702.0 1"
    assert run_python(code, **settings) == "9702.0 0"


def test_unfused_is_one_kernel_for_each_operation():
    x = fuse.asarray(HOST.astype(np.int32))
    with fuse.options(fusion=False):
        y = (fuse.sqrt(x[1:] * 2.0 + 1) ** 3).sum(1)
    with counted() as moved:
        assert_same(y, (np.sqrt(HOST.astype(np.int32)[1:] * 2.0 + 1) ** 3).sum(1), 1e-14)
    assert moved.launches == 5


def test_fast_math_has_its_own_kernel_and_never_reaches_strict_operations():
    x = fuse.asarray(HOST)
    strict = x * x
    with fuse.options(fast_math=True):
        fast, mixed = x * x + x, strict + x
    assert keys(fast) != keys(x * x + x) == keys(mixed)


def test_costly_values_are_stored_and_cheap_ones_recomputed():
    x = fuse.asarray(HOST)
    cheap, costly = x + 1, fuse.exp(x)
    assert len(keys(x * cheap[0], cheap[1:] - cheap[:-1])) == 2
    for result, why in [(x * fuse.exp(x[0]), "broadcast"), (costly[1:] - costly[:-1], "views")]:
        plan = fuse.explain(result)
        assert len(plan.kernels) == 2 and why in str(plan)
    for k in range(2):
        fuse.evaluate(costly * k)
    assert "exp(" not in fuse.source(costly * 5)


def test_more_inputs_than_one_kernel_takes():
    like_numpy(lambda xp: sum(xp.asarray(HOST + k) * k for k in range(150)))


def test_an_evaluated_array_remembers_its_kernel_but_not_its_inputs():
    for size in (0, 10**6):
        x = fuse.asarray(HOST)
        y, alive = fuse.tanh(x) * 2, weakref.ref(x._read())
        with fuse.options(min_kernel_size=size):
            str(y)
        del x
        assert "tanh(" in fuse.source(y) and alive() is None


@pytest.mark.parametrize("period", [1, 7, None], ids=["always", "sometimes", "never"])
def test_a_time_loop_settles(period):
    def run(xp, state, steps):
        x, v = state
        for step in range(steps):
            v = v * 0.99 - x * 0.01
            x = x + v * 0.1 + 0.001
            if period and step % period == 0:
                float(x.max())
        return x, v

    state = run(fuse, (fuse.asarray(HOST), fuse.zeros(HOST.shape)), 350)
    with counted() as moved:
        state = run(fuse, state, 700)
    assert moved.compiles <= 2
    assert len(reachable(array._read() for array in state)) <= (20 if period == 1 else MOST_WORK)
    assert_same(state, run(np, run(np, (HOST, 0), 350), 700))


@pytest.mark.parametrize("read", [lambda x: float(x.max()), np.asarray], ids=["total", "all"])
def test_a_time_loop_read_at_random_settles(read):
    def run(x, v, gaps):
        for gap in gaps:
            for _ in range(gap):
                v = v * 0.98 - abs(x) * 0.01
                x = x + v * 0.1
            read(x)
        return x, v

    gaps = np.random.default_rng(0).integers(1, 60, 60).tolist()
    state = run(fuse.asarray(HOST), fuse.asarray(-HOST), gaps[:20])
    with counted() as moved:
        state = run(*state, gaps[20:])
    assert moved.compiles <= 5
    assert_same(state, run(HOST, -HOST, gaps))


def balance(xp, a):
    a = a / a.max(1, keepdims=True)
    return a / a.max(0) + 1


def smooth(xp, a):
    return sum(xp.roll(xp.roll(a, i, 0), j, 1) for i in (-1, 1) for j in (-1, 1)) / 4


@pytest.mark.parametrize("step", [balance, smooth])
def test_a_loop_that_stores_every_step_reuses_its_kernels(step):
    def program(xp):
        a = xp.asarray(np.tile(HOST, (10, 1)))
        for _ in range(80):
            a = step(xp, a)
        return a

    with counted() as moved:
        like_numpy(program)
    assert moved.compiles <= 9 and moved.launches <= 4 * 80


@pytest.mark.large
@pytest.mark.parametrize("evaluated", [False, True])
def test_a_log_of_small_results_does_not_keep_every_state(evaluated):
    a, want, log, wanted, states = fuse.zeros(2**18), 0.0, [], [], []
    with counted() as moved:
        for _ in range(400):
            a, want = a * 0.5 + 1, want * 0.5 + 1
            if evaluated:
                fuse.evaluate(a)
            log.append(a.max())
            wanted.append(want)
            states.append(weakref.ref(a._read()))
            assert sum(not getattr(state(), "args", True) for state in states) <= 48
    assert moved.compiles <= 5
    assert_same(log[::50], wanted[::50])


def test_a_long_branch_is_bounded_beside_short_ones():
    with fuse.options(device="cpu", min_kernel_size=10**9), recording():
        x = grid = fuse.arange(5.0)
        for _ in range(5000):
            x = x + grid
            grid * 2
        assert len(reachable([x._read()])) <= MOST_WORK


@pytest.mark.large
def test_reusing_large_inputs_does_not_walk_the_graph(monkeypatch):
    walks = []
    monkeypatch.setattr(policy, "overdue", walks.append)
    a, b = (fuse.asarray(np.ones(1 << 22, np.float32)) for _ in range(2))
    x, y = a * 2, b * 2
    for _ in range(40):
        x, y = x * a + y, y * b - x
    assert not walks


def test_a_pending_sum_does_not_hoard_its_inputs():
    chunk, total, inputs = np.ones(2**20), 0, []
    for _ in range(60):
        x = fuse.asarray(chunk)
        inputs.append(weakref.ref(x._read()))
        total = total + x
    gc.collect()
    assert sum(node() is not None for node in inputs) <= 30
    assert_same(total, chunk * 60)


@pytest.mark.cpu
def test_small_arrays_skip_the_compiler():
    with fuse.options(min_kernel_size=HOST.size + 1), counted() as moved:
        like_numpy(lambda xp: xp.arctan(xp.asarray(HOST)).sum(0) * 3)
    assert (moved.launches, moved.compiles, moved.fallbacks) == (0, 0, 0)


def test_generated_arrays_take_no_memory():
    huge = fuse.arange(10**13) * 2 + fuse.ones(10**13, np.int64)
    assert int(huge[-1]) == 2 * 10**13 - 1
    assert_same(huge[5:8], np.array([11, 13, 15]))
    assert ".load(a.in" not in fuse.source(fuse.linspace(0, 1, 50) + fuse.full(50, 2.0))


def test_a_reshape_of_a_broadcast_is_fused():
    def flattened(xp):
        x = xp.asarray(HOST.ravel()[:40])
        return (x[:, None] * x[:30]).ravel() + xp.arange(1200)

    with counted() as moved:
        like_numpy(flattened)
    assert moved.launches == 1
