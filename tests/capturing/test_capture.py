"""A captured function gives what the plain one would, or is refused."""

import contextvars
import ctypes
import dataclasses
import functools
import gc
import inspect
import math
import os
import random
import time
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial

import captured_programs
import numpy as np
import pytest
from checks import assert_same, counted

import fuse
from fuse.capturing.captured import MAX_RECORDINGS, PATIENCE

pytestmark = pytest.mark.filterwarnings("error:The function at")

N = 24
HOST = np.arange(N, dtype=np.float64)
SCALE = 2.0
OFFSET = None


@pytest.fixture(params=[0, 16_384], ids=["kernels", "default"])
def sizes(request, device):
    if request.param and device != "cpu":
        pytest.skip("a GPU has kernels for everything")
    fuse.set_options(min_kernel_size=request.param)


def fresh(shift=0):
    return fuse.asarray(HOST + shift)


def line_of(function, offset):
    return f"{os.path.basename(__file__)}:{inspect.getsourcelines(function)[1] + offset} "


def test_arguments_change_and_results_stay(sizes):
    runs = []

    @fuse.capture
    def step(x, y, a, *, b):
        runs.append("recorded")
        x += y * (a / 2)
        return {"sum": x * b, "parts": (x[::2], y), "a": a + 1}

    kept = []
    for i in range(4):
        x, y = fresh(i), fresh(2 * i) + 0  # the second is pending
        before = x * 1
        kept.append((step(x, y, 0.5 * i, b=i), x, y, before))
    for i, (result, x, y, before) in enumerate(kept):
        want = HOST + i + (HOST + 2 * i) * (i / 4)
        assert_same([x, result["sum"], before], [want, want * i, HOST + i])
        assert result["parts"][1] is y
        assert result["a"] == 0.5 * i + 1
        result["parts"][0][...] = -1  # it is a view
        assert_same(x[:3], np.array([-1, want[1], -1]))
    assert runs == ["recorded"]


@pytest.mark.cpu
def test_scalars_follow_numpys_rules():
    def step(xp, x, k, t, single):
        rate = math.sqrt(t) / (1 - 0.5**k) * np.exp(-t)
        x[0] = t
        x *= rate
        return (
            xp.where(x > t, x, t) * single,
            xp.clip(x, -t, t) + xp.full(N, t, x.dtype) + np.maximum(x, k),
            xp.asarray([t, 1.0]),
            xp.arange(N, dtype=np.uint8) + k,
        )

    captured = fuse.capture(partial(step, fuse))
    for k, t in [(1, 0.25), (7, 3.0), (200, 1e-3)]:
        x = HOST.astype(np.float32)
        assert_same(
            captured(fuse.asarray(x), k, t, np.float64(t)), step(np, x, k, t, np.float64(t))
        )
    x = fuse.asarray(x)
    before = np.array(x)
    with pytest.raises(OverflowError):
        captured(x, 300, 1.0, np.float64(1))
    with pytest.raises(ZeroDivisionError):
        captured(x, 0, 1.0, np.float64(1))
    assert_same(x, before)


def test_what_records_again(sizes):
    runs = []

    @fuse.capture
    def step(x, y, twice=False):
        runs.append(1)
        x += 1
        return x * 2 + y if twice else x + y

    def agrees(make, recordings):
        for _ in range(2):
            got, want = make(fresh(), fresh(5)), make(HOST.copy(), HOST + 5)
            assert_same([step(*got), *got[:2]], [step.__wrapped__(*want), *want[:2]])
            runs.pop()
        assert len(runs) == recordings

    agrees(lambda a, b: (a, b), 1)
    agrees(lambda a, b: (a[:8], b[:8]), 2)
    agrees(lambda a, b: (a[1:9], b[3:11]), 2)  # another offset, and another alignment
    agrees(lambda a, b: (a[:8], a[8:16]), 2)
    agrees(lambda a, b: (a[:8], a[2:10]), 3)
    agrees(lambda a, b: (a[:8], a[4:12]), 4)
    agrees(lambda a, b: (a, a), 5)
    agrees(lambda a, b: (a, a.copy()), 5)
    agrees(lambda a, b: (a[::3], b[:8]), 6)
    agrees(lambda a, b: (a, b, True), 7)
    agrees(lambda a, b: (a, b), 7)
    with pytest.raises(ValueError, match="read-only"):
        step(fuse.broadcast_to(fresh(), N), fresh())


@pytest.mark.cpu
def test_recordings_are_bounded():
    runs = []
    step = fuse.capture(lambda x: runs.append(1) or x + 1)
    lengths = range(30, 31 + MAX_RECORDINGS)
    for n in [*lengths, lengths[1], lengths[0]]:
        assert_same(step(fuse.ones(n)), np.full(n, 2.0))
    assert len(runs) == len(lengths) + 1
    with pytest.warns(RuntimeWarning, match="recorded again at each call"):
        for n in range(PATIENCE):
            step(fuse.ones(100 + n))


@pytest.mark.cpu
def test_a_recording_keeps_no_array_alive():
    step, x = fuse.capture(lambda x: x + 1), fresh()
    arrays = [weakref.ref(x), weakref.ref(step(x))]
    del x
    gc.collect()
    assert [array() for array in arrays] == [None, None]


def shifted(x):
    return x + OFFSET


def test_outside_values_are_current(sizes, monkeypatch):
    class Settings:
        gain = 1.0

    table, settings, host, runs = {"bias": [fresh()]}, Settings(), np.ones(N), []
    monkeypatch.setitem(globals(), "OFFSET", fresh())

    def plain(x):
        return shifted(x) * SCALE * settings.gain + table["bias"][0] * host

    step = fuse.capture(lambda x: runs.append(1) or plain(x))

    def agrees(recordings):
        assert_same(step(fresh(3)), plain(fresh(3)))
        assert len(runs) == recordings

    agrees(1)
    OFFSET[:5] = 7
    table["bias"][0] *= 2
    agrees(1)
    globals()["OFFSET"], table, settings = fresh(9), {"bias": [fresh(4)]}, Settings()
    settings.unrelated = 1
    agrees(1)
    for scale in (3.0, 4.0, -0.0):  # a number that changes becomes a run-time value
        monkeypatch.setitem(globals(), "SCALE", scale)
        agrees(2)
    globals()["SCALE"], Settings.gain = 1.0, 5.0
    agrees(3)
    settings.gain = 6.0
    agrees(4)
    host[3] = 8
    agrees(5)
    monkeypatch.setitem(globals(), "shifted", lambda x: x)
    agrees(6)


State = namedtuple("State", "u steps")


@dataclasses.dataclass
class Clock:
    t: float = 0.0


class Simulation:
    __slots__ = ("clock", "losses", "old", "state")

    def __init__(self, u):
        self.state, self.old, self.clock, self.losses = State(u, 0), None, Clock(), []

    def step(self, dt):
        u, steps = self.state
        new = u + self.clock.t if self.old is None else u - self.old * dt
        if steps % 3 == 2:
            new = new + u
        self.state, self.old = State(new, steps + 1), u
        self.clock = dataclasses.replace(self.clock, t=self.clock.t + dt)
        self.losses.append(new.max())


def test_outside_state_advances(sizes):
    got, want, runs = Simulation(fresh()), Simulation(HOST), []
    step = fuse.capture(lambda dt: runs.append(1) or got.step(dt))
    for i in range(12):
        step(1 / (1 + i))
        want.step(1 / (1 + i))
    assert_same([got.state.u, got.old, *got.losses], [want.state.u, want.old, *want.losses])
    assert (got.state.steps, got.clock) == (12, want.clock)
    assert type(got.clock.t) is float
    assert len(runs) == 3  # the first step, and each side of the branch


HIDDEN = """
class Base:
    def __init__(self):
        self.made = rate
    @property
    def value(self):
        return rate
class Thing(Base):
    def __getitem__(self, key):
        return getattr(self, "_" + key, 0) + super().value
def helper(scale=[0]):
    return rate + scale[0]
thing, table = Thing(), {"f": functools.partial(helper)}
variable = contextvars.ContextVar("v", default=0)
"""


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("read", "change"),
    [
        ("thing.value", "rate += 1"),
        ("type(thing)().made", "rate += 1"),
        ("thing['a']", "thing._a = rate = rate + 1"),
        ("thing['a']", "thing._a = getattr(thing, '_a', 0) + 1"),
        ("table['f']()", "helper.__defaults__[0][0] += 1"),
        ("globals()['ra' + name]", "rate += 1"),
        ("variable.get()", "variable.set(variable.get() + 1)"),
        ("len(os.environ.get('FUSE_TEST', ''))", "rate += 1; os.environ['FUSE_TEST'] = 'a' * rate"),
        ("float(exact)", "exact += 1"),
        ("sum(many)", "many[70] += 1"),
        ("len(members)", "members.add(len(members))"),
    ],
)
def test_no_route_to_a_number_goes_stale(read, change, monkeypatch):
    monkeypatch.setenv("FUSE_TEST", "")
    space = {"functools": functools, "contextvars": contextvars, "os": os, "rate": 1, "name": "te"}
    space |= {"exact": Fraction(1, 2), "many": [0.0] * 100, "members": set()}
    exec(HIDDEN, space)
    step = fuse.capture(eval(f"lambda x: x + {read}", space))
    for _ in range(4):
        assert_same(step(fresh()), HOST + eval(read, space))
        exec(change, space)


@pytest.mark.cpu
def test_a_list_that_is_read_and_grows():
    times = [0.0]

    @fuse.capture
    def step(x):
        times.append(times[-1] + 0.5)
        return x * times[-1]

    for i in range(1, 4):
        assert_same(step(fresh()), HOST * i / 2)
    assert times == [0, 0.5, 1, 1.5]


def test_generators_advance_and_are_reseeded():
    runs, outside = [], fuse.random.philox(1)

    def draw(given, seed, scale):
        runs.append(1)
        return outside.random(N) + given.uniform(0, scale, N) + fuse.random.philox(seed).random(N)

    def run(function):
        nonlocal outside
        outside, given = fuse.random.philox(1), fuse.random.philox(2)
        results = [function(given, 5, 1.0), function(given, 5, 1.0)]
        outside = fuse.random.philox(7, counter=2**64 - 1)
        results += [function(given, 2**70, 2.0), function(fuse.random.philox(3), 6, 1.0)]
        return results, repr(outside), repr(given)

    got, *states = run(fuse.capture(draw))
    assert len(runs) == 1
    want, *expected = run(draw)
    assert_same(got, want)
    assert states == expected


@pytest.mark.cpu
def test_what_cannot_be_watched_records_each_time():
    numpys, items = np.random.default_rng(0), iter(range(9))
    for source in [
        lambda: np.random.rand(),
        lambda: random.random(),
        lambda: numpys.random(),
        lambda: np.random.default_rng().random(),
        lambda: float(next(items)),
        lambda: time.perf_counter(),
        partial(next, (float(i) for i in range(9))),
    ]:
        step = fuse.capture(partial(lambda get, x: x + get(), source))
        with pytest.warns(RuntimeWarning, match="recorded again at each call"):
            assert len({float(step(fresh())[0]) for _ in range(3)}) == 3
    step = fuse.capture(lambda x: x + fuse.random.philox().random(N))
    assert len({float(step(fresh())[0]) for _ in range(3)}) == 3


def reads(x, a):
    x += 1
    return float(x[0])


def catches(x, a):
    try:
        return x * x[0].item()
    except Exception:
        return x


REFUSED = [
    (reads, 2, "reads an array's value"),
    (catches, 2, "reads an array's value"),
    (lambda x, a: print(x), 0, "reads an array's value"),
    (lambda x, a: x if a > 0 else -x, 0, "branches on the scalar argument `a`"),
    (lambda x, a: fuse.zeros(a), 0, "takes a shape, an index or a count from the scalar"),
    (lambda x, a: x * float(a), 0, "reads the value of the scalar"),
    (lambda x, a: x[x > 3], 0, "shape that depends on values"),
    (lambda x, a: fuse.apply_along_axis(sum, 0, x), 0, "calls apply_along_axis, which has no"),
    (lambda x, a: x + fuse.random.rand(N), 0, "Use fuse.random.philox"),
    (lambda x, a: fuse.linspace(0, a, 4), 0, "the scalar argument `a`"),
    (lambda x, a: x.reshape(4, 6)[a].fill(0), 0, "takes a view at a run-time index"),
    (lambda x, a: (x.reshape(4, 6)[a], x.fill(0))[0] + 1, 0, "takes a view at a run-time index"),
    (lambda x, a: np.from_dlpack(x), 0, "takes an array's memory"),
]


@pytest.mark.parametrize(("function", "offset", "words"), REFUSED)
def test_refusals_name_the_line(function, offset, words):
    x = fresh()
    with pytest.raises(fuse.CaptureError, match=words) as refusal:
        fuse.capture(function)(x, 3)
    assert line_of(function, offset) in str(refusal.value)
    assert_same(x, HOST)


@pytest.mark.cpu
def test_a_failed_recording_changes_nothing():
    state = Simulation(u := fresh())

    @fuse.capture
    def step(dt):
        state.step(dt)
        raise KeyError

    with pytest.raises(KeyError):
        step(1.0)
    assert state.state.u is u
    assert (state.old, state.losses, state.clock.t) == (None, [], 0.0)
    with pytest.raises(fuse.CaptureError, match="new function"):
        fuse.capture(lambda x: fuse.vjp(fuse.sin, x))(u)
    with pytest.raises(fuse.CaptureError, match="changes the shape"):
        fuse.capture(lambda x: setattr(x, "shape", (2, -1)))(u)
    assert_same(u, HOST)
    with pytest.raises(TypeError, match="takes a function"):
        fuse.capture(u)


def test_a_bad_index_raises(device):
    @fuse.capture
    def step(y, x, at):
        y[1:] = x[at]
        return y + 1

    y, good = fresh(), np.arange(N - 1)[::-1].copy()
    assert_same(step(y, fresh(), fuse.asarray(good))[1:], good + 1.0)
    with pytest.raises(IndexError):
        np.array(step(y, fresh(9), fuse.asarray(good + 2)))
    if device != "cpu":
        with pytest.raises(IndexError):
            np.array(y)
    assert_same(y[1:], good + 0.0)
    assert_same(step(fresh(), fresh(), fuse.asarray(good))[1:], good + 1.0)


def test_run_time_indices(sizes):
    def step(xp, table, history, i):
        history[i] = table[i % 4, 1:].max() + history[i - 1]
        return table[0, history.argmin() % int(xp.prod(xp.asarray([2, 3])))]

    captured, want = fuse.capture(partial(step, fuse)), (HOST.reshape(4, 6), HOST.copy())
    got = [fuse.asarray(each) for each in want]
    for i in range(3):
        with counted() as moved:
            result = captured(*got, i)
        assert_same([result, *got], [step(np, *want, i), *want])
    assert (moved.launches, moved.waits) == (1, 0)


def test_numpys_arrays_as_arguments(device):
    step = fuse.capture(lambda x, batch: x + batch["y"])
    for i in range(2):
        assert_same(step(fresh(), {"y": HOST * i}), HOST * (1 + i))
    if device == "cpu":
        update, host = fuse.capture(lambda y: np.add(y, 1, out=y)), HOST.copy()
        assert update(host) is update(host) is host
        assert_same(host, HOST + 2)


def test_training_around_grad(sizes):
    def loss(w, x, at):
        return ((x @ w["dense"] + w["table"][at]) ** 2).sum()

    def train(w, x, at, rate):
        value, gradients = fuse.value_and_grad(loss)(w, x, at)
        w["dense"] -= rate * gradients["dense"]
        w["table"] = w["table"] - rate * gradients["table"]
        return value

    def run(step):
        w = {"dense": fuse.ones((4, 3)), "table": fuse.ones((5, 3))}
        x, at = fresh().reshape(6, 4) / 32, fuse.asarray([0, 4, 4, 1, 2, 0])
        fuse.evaluate(w, x)
        return [*[step(w, x, at, 0.1 / k) for k in (1, 2, 3)], *w.values()]

    assert_same(run(fuse.capture(train)), run(train), rtol=1e-12)


@pytest.mark.cpu
def test_inside_grad_and_inside_capture():
    inner = fuse.capture(lambda x: x * x)
    outer = fuse.capture(lambda x: inner(x) + 1)
    for i in range(2):
        assert_same([inner(fresh(i)), outer(fresh(i))], [(HOST + i) ** 2, (HOST + i) ** 2 + 1])
        assert_same(fuse.grad(lambda x: outer(x).sum())(fresh(i)), 2 * (HOST + i))


@pytest.mark.cpu
def test_large_arrays_and_products():
    def step(xp, a, b):
        a *= 0.5
        return xp.maximum(a[:80, :80] @ b, 0)

    captured, rng = fuse.capture(partial(step, fuse)), np.random.default_rng(0)
    for _ in range(2):
        a, b = rng.integers(-8, 8, (600, 600)) * 1.0, rng.integers(-8, 8, (80, 80)) * 1.0
        ours = fuse.asarray(a)
        assert_same([captured(ours, fuse.asarray(b)), ours], [step(np, a, b), a])


def test_updates_are_made_in_place():
    def step(x, y):
        y += 1
        x += y

    captured, x, y = fuse.capture(step), fresh(), fresh()
    assert len(fuse.explain(captured, x, y).kernels) == 1  # and none that copies a result back
    captured(x, y)
    assert_same([x, y], [2 * HOST + 1, HOST + 1])


@pytest.mark.cpu
def test_threads_share_a_function():
    weights = fresh()
    step = fuse.capture(lambda x: x + weights[: len(x)])
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda i: step(fresh(i)[: N - i % 3]), range(30)))
    assert_same(results, [(2 * HOST + i)[: N - i % 3] for i in range(30)])


def two_kernels(x, a):
    x -= x.max() * a
    return x + 1


def test_explain_and_profile_see_the_kernels(sizes):
    step, x = fuse.capture(two_kernels), fresh()
    first, second = (fuse.explain(step, x, 0.5).kernels for _ in "ab")
    assert [k.name for k in first] == [k.name for k in second]
    assert any(["max" in kernel.name for kernel in first])
    assert {kernel.path for kernel in first} == {"compiled"}
    with fuse.profile() as profile:
        results = [step(x, 0.5) for _ in range(3)]
    assert sum([kernel.calls for kernel in profile.kernels]) == 3 * len(first)
    assert [kernel.path for kernel in fuse.explain(results[0]).kernels][:1] == ["compiled"]
    want = HOST.copy()
    assert_same(results, [two_kernels(want, 0.5) for _ in range(3)])


def driver_calls(device):
    """Graphs launched, nodes updated, kernels launched by themselves, and allocations."""
    counts = (ctypes.c_size_t * 4)()
    ctypes.CDLL(os.environ[f"FUSE_SIM_{device[:4].upper()}_DRIVER"]).sim_count_calls(counts)
    return np.array(counts, int)


def test_a_replay_is_one_launch(device, monkeypatch):
    step, x, want = fuse.capture(two_kernels), fresh(), HOST.copy()
    simulated = device != "cpu" and os.environ.get("FUSE_SIMULATED")
    for i in range(12):
        if i == 2:  # by now the pool has room for a result beside the last one
            before, start = simulated and driver_calls(device), fuse.stats()
        result = step(x, 1 / (2 + i))
        expected = two_kernels(want, 1 / (2 + i))
    assert fuse.stats() == dataclasses.replace(start, launches=start.launches + 10)
    if simulated:
        graphs, _, kernels, allocations = driver_calls(device) - before
        assert (graphs, kernels, allocations) == (10, 0, 0)
        monkeypatch.setattr("fuse_backends.gpu.graphs.MAX_UPDATES", 0)  # so that graphs wear out
        for i in range(40):
            result, expected = step(x, i / 64), two_kernels(want, i / 64)
    assert_same([result, x], [expected, want])


AXPY = """__global__ void axpy(double* y, const double* x, double a, int n) {
  if (threadIdx.x < n) y[threadIdx.x] += a * x[threadIdx.x];
}"""


def test_raw_kernels(device):
    if device == "cpu":
        pytest.skip("raw kernels run on GPUs")
    kernel = fuse.raw_kernel(AXPY)
    step = fuse.capture(lambda y, x, a: kernel(1, 32, (y, x + 1, a, N)))
    for a in (2.0, 3.0):
        y = fresh()
        fuse.evaluate(x := fresh(a))
        with counted() as moved:
            step(y, x, a)
        assert_same(y, HOST + a * (HOST + a + 1))
    assert moved.launches == 1


@pytest.mark.parametrize("seed", [0, *[pytest.param(n, marks=pytest.mark.cpu) for n in (1, 2)]])
def test_random_programs(seed):
    captured_programs.check(seed, 10)
