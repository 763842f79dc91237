"""Rows of a few registers: the interiors of boxes, short sums, and rows picked by an index."""

import numpy as np
import pytest
from both_paths import Switch
from checks import assert_same, like_numpy
from fuse_backends import cpu
from fuse_backends.cpu import tiling

import fuse

pytestmark = pytest.mark.cpu

INSIDE = np.s_[1:-1, 1:-1, 1:-1]
BOXES = [(40, 41, 7), (30, 23, 12), (19, 21, 30), (4, 300, 18), (70, 9, 34), (12, 11, 300)]


def numbers(shape, dtype="f8", high=100):
    return np.random.default_rng(0).integers(0, high, shape).astype(dtype)


def settings(result):
    (kernel,) = fuse.explain(result).kernels
    return cpu.launch_settings(kernel.code, kernel.problem, "cpu")


def flux(xp, u):
    u, (planes, _, length) = xp.asarray(u), u.shape
    slope = u[2:, 1:-1, 1:-1] - u[1:-1, :-2, 1:-1] + u[1:-1, 1:-1, 2:] - u[1:-1, 1:-1, :-2]
    places = xp.arange(planes - 2)[:, None, None] + xp.arange(length - 2)
    return xp.where(slope > u[0, 0, 1:-1], slope * u[1:-1, 1:-1, :1], places.astype(u.dtype))


@pytest.mark.parametrize("dtype", ["f8", "u1"])
def test_interiors_with_broadcasts_and_positions(dtype, monkeypatch):
    monkeypatch.setattr(tiling, "STREAM_BYTES", 0)
    switch = Switch(monkeypatch)
    for shape in BOXES:
        host = numbers(shape, dtype)
        like_numpy(lambda xp, host=host: flux(xp, host))
        switch.compare(lambda host=host: [flux(fuse, host)], shape)
    assert "short lines" in {name for name, _, _ in switch.routines}


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_each_element_is_updated_once(dtype):
    for shape in BOXES:
        want, other = numbers(shape, dtype), numbers(shape, dtype, 7)
        got = fuse.asarray(want)
        for array, step in ((want, other), (got, fuse.asarray(other))):
            array[INSIDE] += step[2:, :-2, 2:] + step[:-2, 2:, :-2]
            array[:, :, 0] += step[:, :, 1]
            array.reshape(-1)[3:] += step.reshape(-1)[:-3]
        assert_same(got, want)


def test_an_index_that_is_overwritten_by_what_it_picks():
    table = numbers(100, "i8") + 10**15  # no place in the table, were it read as an index
    for shape in BOXES:
        want = numbers(shape, "i8")
        got = fuse.asarray(want)
        want[INSIDE], got[INSIDE] = table[want[INSIDE]], fuse.asarray(table)[got[INSIDE]]
        assert_same(got, want)


def test_short_rows_are_summed_in_few_lanes(monkeypatch):
    switch = Switch(monkeypatch)
    usual = settings(fuse.asarray(numbers((1100, 1000), "f4")).sum(axis=1))["lanes"]
    for length in (24, 32, 37, 61):
        host = numbers((2100, length), "f4")
        total = fuse.asarray(host).sum(axis=1)
        assert settings(total)["lanes"] < usual
        assert_same(total, host.sum(axis=1))
        inexact = np.sqrt(host.astype("f8"))
        switch.compare(lambda inexact=inexact: [fuse.asarray(inexact).sum(axis=1)], length)


def test_picking_rows():
    at = numbers(1500, "i8", 50) - 10
    for length in (3, 5, 16, 27, 64):
        table = numbers((40, length), "f4")
        like_numpy(lambda xp, table=table: xp.asarray(table)[xp.asarray(at)])


def test_lanes_go_along_picked_rows_to_sum_them():
    table, at = numbers((40, 48), "f4"), numbers(5000, "i8", 40)
    rows, places = fuse.asarray(table), fuse.asarray(at)
    dots = (rows[places] * rows[39 - places]).sum(axis=1)
    assert settings(dots)["routine"] == "along rows"
    assert_same(dots, (table[at] * table[39 - at]).sum(axis=1))


@pytest.mark.parametrize("dtype", ["u1", "?", "f4"])
def test_looking_bytes_up(dtype, monkeypatch):
    switch = Switch(monkeypatch)
    # The same graph but for the table's size, which decides whether all of 256 may be read.
    for size, by_bytes in ((300, True), (100, False), (256, True)):
        table = (numbers(size, "u1", 256) // 128 if dtype == "?" else numbers(size)).astype(dtype)
        image = numbers(5003, "u1", min(size, 256))
        found = fuse.asarray(table)[fuse.asarray(image)]
        assert_same(found, table[image])
        assert ("cast<i64>" not in fuse.source(found)) == by_bytes
        switch.compare(lambda t=table, i=image: [fuse.asarray(t)[fuse.asarray(i)]], size)


@pytest.mark.parametrize("least", [0, 100_000])
def test_an_index_is_checked_again_after_each_write(least):
    def by_numpy(at):
        np.asarray(at)[-1] = 200_000

    def by_element(at):
        at[-1] = 200_000

    def by_slice(at):
        at[1:] += 1

    with fuse.options(min_kernel_size=least):
        table = fuse.asarray(np.arange(200_000.0))
        for spoil in (by_numpy, by_element, by_slice):
            at = fuse.asarray(np.arange(200_000))
            assert_same(table[at], np.asarray(table))
            spoil(at)
            with pytest.raises(IndexError, match="index 200000 is out of bounds"):
                table[at]
