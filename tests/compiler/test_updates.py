"""Writes to slices, which fuse with what produces them and what reads them."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from checks import assert_same, counted
from programs_of_writes import run

import fuse
from fuse.compiler import planner


def field(xp, x):
    a = xp.zeros_like(x)
    a[1:-1] = x[2:] - x[:-2]
    a[0] = 7
    a[1:-1] -= x[1:-1] * x[1:-1]
    return a


@pytest.mark.parametrize("shape", [(300,), (40, 21)])
def test_a_field_and_its_reader_are_one_launch_that_stores_only_the_reader(shape):
    host = np.random.default_rng(0).random(shape)
    x = fuse.asarray(host)
    with counted() as moved:
        y = field(fuse, x) * 2
        fuse.evaluate(y)
    assert moved.launches == 1
    assert [len(kernel.step.outputs) for kernel in fuse.explain(y).kernels] == [1]
    assert_same(y, field(np, host) * 2)


@pytest.mark.cpu
def test_no_kernel_tests_where_it_is():
    text = fuse.source(field(fuse, fuse.asarray(np.arange(300.0))) * 2)
    assert text.count("fused_kernel") == 2 and "where" not in text  # the interior, and both ends


def test_fields_of_one_step_share_a_launch():
    def step(u, v):
        flux = u[1:-1, 1:-1] * v[1:-1, 1:-1]
        u[1:-1, 1:-1] += flux
        v[1:-1, 1:-1] -= flux
        u[0], v[:, -1] = 1, v[:, -2]

    want = list(np.random.default_rng(0).random((2, 40, 21)))
    got = [fuse.asarray(each) for each in want]
    with counted() as moved:
        step(*got)
        fuse.evaluate(got)
    assert moved.launches == 1
    step(*want)
    assert_same(got, want)


@pytest.mark.parametrize("write", [np.s_[1:], np.s_[...]])
def test_an_update_stays_in_its_memory_unless_the_old_value_is_wanted(write):
    host = np.arange(300.0)
    x = fuse.asarray(host)
    place = x._read().data.pointer
    x[write] += 1
    fuse.evaluate(x)
    assert x._read().data.pointer == place
    earlier = x * 2
    x[write] += 1
    fuse.evaluate(x)
    want = host.copy()
    want[write] += 1
    assert_same(earlier, want * 2)
    want[write] += 1
    assert_same(x, want)


@pytest.mark.cpu
def test_a_small_earlier_reader_is_copied_and_the_array_is_not():
    x = fuse.asarray(np.arange(300.0))
    place, earlier = x._read().data.pointer, x[5:9] * 2
    x[1:] += 1
    fuse.evaluate(x)
    assert x._read().data.pointer == place
    assert_same((earlier, x[5:9]), (np.arange(5.0, 9) * 2, np.arange(6.0, 10)))


@pytest.mark.cpu
def test_new_sizes_need_no_new_plan(monkeypatch):
    def check(size):
        host = np.arange(float(size))
        assert_same(field(fuse, fuse.asarray(host)) * 2, field(np, host) * 2)

    check(300)
    monkeypatch.setattr(planner, "_new_schedule", None)
    for size in (301, 77, 1000):
        check(size)


@pytest.mark.cpu
def test_a_stencil_loop_plans_one_step(monkeypatch):
    def relax(u):
        for _ in range(200):
            u[1:-1] = 0.5 * (u[2:] + u[:-2])
            u[0], u[-1] = u[1] + 1, 0
        return u

    plans, plan = [], planner._new_schedule
    monkeypatch.setattr(planner, "_new_schedule", lambda *args: plans.append(args) or plan(*args))
    host = np.random.default_rng(0).random((50, 20))
    with counted() as moved:
        got = np.asarray(relax(fuse.asarray(host)))
    assert moved.launches == 200 and len(plans) <= 2
    assert_same(got, relax(host))


@pytest.mark.cpu
def test_an_ocean_step_is_at_most_four_launches():
    run = runpy.run_path(Path(__file__).parents[2] / "benchmarks/programs/sliced_physics.py")["run"]
    with fuse.options(min_kernel_size=16384), counted() as moved:
        got = np.asarray(run(fuse, (40, 40, 20), 10))
    assert moved.launches <= 4 * 10
    np.testing.assert_allclose(got, run(np, (40, 40, 20), 10), atol=1e-13)


@pytest.mark.parametrize("seed", range(3))
def test_random_writes(seed):
    assert_same(run(fuse, seed, 5), run(np, seed, 5))


@pytest.mark.cpu
def test_many_random_writes_on_the_plain_path():
    with fuse.options(min_kernel_size=1):
        for seed in range(100):
            assert_same(run(fuse, seed, 14), run(np, seed, 14))


@pytest.mark.cpu
def test_an_update_that_every_sweep_reads_is_computed_once():
    def relaxed(xp, u):
        source = xp.zeros_like(u)
        source[1:-1] = (u[2:] - u[:-2]) * u[1:-1] / 3 + u[2:] * u[2:] * 5
        p = u[1:-1] * 2
        for step in range(4):
            p = xp.roll(p, 1) - xp.roll(p, -1) + (step + 2) * source[1:-1]
        return p

    host = np.random.default_rng(0).random(300)
    result = relaxed(fuse, fuse.asarray(host))
    assert sum("divide(" in kernel.source for kernel in fuse.explain(result).kernels) == 1
    assert_same(result, relaxed(np, host))
