"""Views, writes and shared memory."""

import numpy as np
import pytest
from checks import assert_same, counted, like_numpy

import fuse

HOST = np.arange(400.0 * 300).reshape(400, 300)


def address(array):
    fuse.evaluate(array)
    return array._cell.home().pointer


def test_whole_array_updates_stay_lazy():
    x = fuse.asarray(HOST)
    with counted() as moved:
        x += 1
        x[...] *= 2
        x[:] = x - 3
        fuse.multiply(x, x, out=x)
        assert_same(x, ((HOST + 1) * 2 - 3) ** 2)
    assert moved.launches == 1


def test_a_write_to_a_slice_is_one_launch_in_place():
    x, want = fuse.asarray(HOST), HOST.copy()
    home = address(x)
    with counted() as moved:
        for a in (x, want):
            for i in range(1, 5):
                a[i] = a[i - 1] * 2 + 1
                a[10:20, ::2] += 1
    assert (moved.launches, address(x)) == (8, home)
    assert_same(x, want)


def test_readers_of_a_small_part_do_not_move_the_array():
    x, want = fuse.asarray(HOST), HOST.copy()
    home, rows = address(x), {}
    for a in (x, want):
        for i in range(50):
            rows.setdefault(type(a), []).append(a[i] * 2)
            a[i] = 0
    assert address(x) == home
    assert_same([x, *rows[fuse.Array]], [want, *rows[np.ndarray]])


def test_a_stencil_in_place():
    def program(xp):
        u = xp.asarray(HOST.copy())
        for _ in range(3):
            u[1:-1, 1:-1] = u[:-2, 1:-1] + u[2:, 1:-1] - u[1:-1, 2:]
            old = u.copy()
            u[:, 1:] = old[:, :-1] * 0.5
        return u, old

    like_numpy(program)


def test_values_used_in_a_write_keep_their_own():
    def program(xp):
        a = xp.asarray(HOST.copy())
        inner = a[1:] * 2
        a[1:] = inner + 1
        outer = a[2:] * 3
        a[2:] = outer
        a[2] = -1
        outer[1] = -2
        return a, inner, outer

    like_numpy(program)


def test_elements_are_values_and_zero_dimensional_arrays_are_not():
    def program(xp):
        a, cell = xp.arange(4.0), xp.asarray(1.0)
        element, total, alias, part = a[1], a.sum(), cell, a[2, ...]
        kept = element, total
        element += 1
        total += 1
        cell += 1
        part += 10
        a[1] = 50
        return a, element, total, *kept, alias

    like_numpy(program)


def test_parts_of_elements():
    def program(xp):
        z, x = xp.arange(6) * (1 + 2j), xp.ones(6, np.float32)
        z.real[1:3] = 9
        z.imag += 1
        x.view(np.int32)[::2] += 1 << 23
        return z, x

    like_numpy(program)


def test_out_and_where():
    def program(xp):
        a, out = xp.arange(6.0), xp.full((2, 6), 7, np.float32)
        assert xp.add(a, 1, out=out, where=a > 2) is out
        powers = xp.arange(6)
        xp.power(2, powers - 2, out=powers, where=powers >= 2)
        quotient, rest = xp.zeros(6), a
        xp.divmod(a + 5, 4, quotient, rest)
        return out, powers, quotient, rest

    like_numpy(program)


@pytest.mark.cpu
def test_numpys_asarray_is_a_view_and_its_array_a_snapshot():
    x = fuse.asarray(HOST)
    view, copy, earlier = np.asarray(x)[1:], np.array(x), x + 0
    view[0, 1] = -3
    x[1, 0], x[2] = -1, -1
    assert view[0, 0] == view[1, 5] == -1 and x[1, 1] == -3
    assert_same((copy, earlier), (HOST, HOST))


@pytest.mark.cpu
def test_shared_memory_is_written_at_once_after_its_readers():
    host = HOST.copy()
    x, mirror = fuse.asarray(host, copy=False), fuse.asarray(host.T[::-1], copy=False)
    pending, other, kept = x + 1, mirror * 2, x.copy()
    x += x[::-1]
    assert_same(host, HOST + HOST[::-1])
    assert_same((pending, other, kept), (HOST + 1, HOST.T[::-1] * 2, HOST))
    late = x * 1
    host[0, 0] = -5
    assert (late[0, 0], mirror[-1, 0]) == (HOST[0, 0] + HOST[-1, 0], -5)


@pytest.mark.cpu
def test_a_value_written_to_shared_memory_keeps_its_own():
    host = HOST.copy()
    x = fuse.asarray(host, copy=False)
    doubled = x * 2
    x[:] = doubled
    with counted() as moved:
        x[:] = x + 1
    host[0] = -1
    assert moved.launches == 1
    assert_same((doubled, x[1:]), (HOST * 2, HOST[1:] * 2 + 1))


@pytest.mark.cpu
def test_numpy_writes_in_place_to_an_array_that_nothing_else_reads():
    x = fuse.asarray(HOST)
    home, row = address(x), x[0] + 0
    fuse.add.at(x[0], [1, 1], 5)
    assert (address(x), float(x[0, 1]), float(row[1])) == (home, 11, 1)
    snapshot = np.array(x)
    fuse.add.at(x[0], [1], 5)
    assert (snapshot[0, 1], float(x[0, 1])) == (11, 16)


def test_a_failed_write_changes_nothing():
    x = fuse.arange(6)
    written = x if x.device == "cpu" else x.copy()  # a GPU raises only when it is read
    with pytest.raises(ValueError, match="negative integer powers"):
        written[1:] = x[1:] ** (x[1:] - 3)
        np.asarray(written)
    with pytest.raises(ValueError, match="read-only"):
        fuse.broadcast_to(x, (2, 6))[0] = 1
    with pytest.raises(ValueError, match="could not broadcast"):
        x[:2] = x
    with pytest.raises(TypeError, match="Cannot cast ufunc 'add' output"):
        x += 0.5
    with pytest.raises(OverflowError):
        x[0] = 2**70
    assert_same(x, np.arange(6))


@pytest.mark.parametrize("width", [100, 101])
def test_a_write_between_the_elements_that_it_reads_is_one_launch(width):
    def sweep(u):
        u[1:-1:2, 1:-1:2] += u[:-2:2, 1:-1:2] + u[1:-1:2, 2::2]
        u[1:, 1:] -= u[1:, :1] * u[:1, 1:]

    want = np.random.default_rng(0).random((100, width))
    got = fuse.asarray(want)
    with counted() as moved:
        sweep(got)
        fuse.evaluate(got)
    assert moved.launches == 2
    sweep(want)
    for u in (got, want):
        u[::2, ::2] = u[::-2, ::-2] + 1  # these meet only if the sizes allow
        u[:, 2::2] = u[:, :-2:2] * 2
    assert_same(got, want)


def test_boundary_writes_go_straight_to_memory():
    def program(xp):
        u = xp.asarray(np.arange(48.0).reshape(6, 8))
        earlier = u[0] * 2
        for _ in range(2):
            u[0], u[:, -1] = 1, u[:, -2]
            u.T[1, 1:] = u[:-1, 1]
            u[2][::2] = u[2][1:5].copy()
            u[3, :4] = u[3, ::2]
            snapshot = np.array(u)
            u[-1] = u[1, 1]
        return u, earlier, snapshot

    with fuse.options(device="cpu", min_kernel_size=1000):
        assert_same(program(fuse), program(np))


@pytest.mark.cpu
def test_a_direct_write_leaves_earlier_results():
    with fuse.options(min_kernel_size=16384):
        a, b = fuse.asarray([1.0, 2, 3]), fuse.asarray([1.0, 2, 3])
        pending, kept = a + 1, b.copy()
        a[0] = 100
        b[:2] = 0
        assert_same((pending, kept), (np.array([2.0, 3, 4]), np.array([1.0, 2, 3])))


@pytest.mark.cpu
def test_numpy_updates_a_slice_that_is_in_the_cache():
    def laplace(u):
        out = 4 * u
        before = out.copy()
        out[1:] -= u[:-1]
        out[:, :-1] -= out[:, 1:]
        out[::2] *= 3
        return before, out

    host = np.random.default_rng(0).random((400, 400))
    with fuse.options(min_kernel_size=100_000, wait_for_compiler=True), counted() as moved:
        for got, want in zip(laplace(fuse.asarray(host)), laplace(host)):
            assert_same(got, want)
    assert moved.launches <= 2  # the product, and the copy that keeps `before`
