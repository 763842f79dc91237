"""Indexing by arrays and masks."""

import numpy as np
import pytest
from checks import assert_same, counted, like_numpy

import fuse

CUBE = np.arange(4.0 * 5 * 6).reshape(4, 5, 6)
ROWS, GRID = np.array([3, -1, 0, 2]), np.array([[0], [2]])
S = slice(None)
KEYS = [
    (ROWS,),
    ([1, 1, 0],),
    (S, ROWS),
    (GRID, ROWS),
    (ROWS, S, ROWS),
    (1, S, ROWS),
    (S, 1, ROWS),
    (..., ROWS.astype(np.uint8) % 4, None),
    (None, slice(None, None, -2), GRID, ROWS),
    (CUBE % 7 == 0,),
    (CUBE[..., 0] > 50,),
    (S, np.array([True, False, True, False, True])),
    (np.array([True, False, True, False]), S, [0, 5]),
    (np.array(2),),
    (True,),
    (False,),
    ([],),
    (CUBE < 0,),
]


def on(xp, key):
    return tuple(xp.asarray(item) if isinstance(item, np.ndarray) else item for item in key)


@pytest.mark.parametrize("place", [lambda xp, key: key, on], ids=["host", "device"])
def test_reading(place):
    with counted() as moved:
        for key in KEYS:
            assert_same(fuse.asarray(CUBE)[place(fuse, key)], CUBE[key])
    assert moved.fallbacks == 0


@pytest.mark.parametrize("place", [lambda xp, key: key, on], ids=["host", "device"])
def test_writing(place):
    def program(xp, key):
        filled, counted_up, scaled = (xp.asarray(CUBE.copy()) for _ in range(3))
        before = filled + 1
        shape = CUBE[key].shape
        key = place(xp, key)
        filled[key] = -1
        counted_up[key] = -np.arange(np.prod(shape)).reshape(shape)
        scaled[key] *= 2
        return before, filled, counted_up, scaled

    for key in KEYS:
        assert_same(program(fuse, key), program(np, key))


def test_views_and_pending_sources():
    def program(xp):
        a = xp.asarray(CUBE.copy())
        picked = a.T[::-1, 1:][xp.asarray(ROWS), 2], (a * 2 + 1)[ROWS], xp.arange(10)[ROWS]
        a[1:, ::-1][[0, 2], [1, 1]] = xp.asarray(np.array([[7.0], [8.0]]))
        return *picked, a

    like_numpy(program)


def test_the_last_of_many_writes_to_one_place_wins():
    places = np.random.default_rng(0).integers(0, 7, 3000)

    def program(xp):
        a = xp.zeros(9)
        a[xp.asarray(places)] = xp.arange(3000.0)
        return a

    like_numpy(program)


def test_a_gather_fuses_with_its_producer_and_consumer():
    table, places = fuse.asarray(CUBE.ravel()), fuse.asarray(ROWS)
    with counted() as moved:
        assert_same((table + 1)[places * 2] * 3, (CUBE.ravel() + 1)[ROWS * 2] * 3)
    assert moved.launches == 1


def test_a_masked_update_never_selects():
    def program(xp):
        z, c = xp.asarray(CUBE.copy()), xp.asarray(CUBE + 1)
        mask = z % 3 == 0
        z[mask] = z[mask] ** 2 + c[mask]
        z[z > 5000] = 0
        return z

    families = [kernel.code.family for kernel in fuse.explain(program(fuse)).kernels]
    assert families == ["elementwise"]
    like_numpy(program)


def test_a_selection_does_not_see_later_writes_to_its_mask():
    def program(xp):
        a = xp.arange(8.0)
        mask = a > 3
        first = a[mask]
        mask[0] = True
        second = a[mask]
        a[mask] = second * 2
        return first, second, a

    like_numpy(program)


@pytest.mark.parametrize("bad", [4, -5, 2**40])
def test_an_index_out_of_range(bad):
    a = fuse.asarray(CUBE)
    with pytest.raises(IndexError, match="out of bounds for axis 0 with size 4"):
        a[[0, bad]]
    places = fuse.asarray([0, bad])
    good = a + 1
    for index in (places, places * 1, places + 0 * places):
        for use in (lambda x: x, lambda x: x.sum(), lambda x: x[0], lambda x: x[:1].sum()):
            with pytest.raises(IndexError, match="out of bounds for axis 0 with size 4"):
                np.asarray(use(a[index] + 1))
    with pytest.raises(IndexError):
        a[places] = 5
        np.asarray(a)  # a GPU raises only now
    assert_same((a, good), (CUBE, CUBE + 1))


@pytest.mark.parametrize(
    "key",
    [1.5, [0.5], "a", np.ones(3, bool), ([0, 1], [0, 1, 2]), (0, 0, 0, [0]), (..., ...), 4],
    ids=str,
)
def test_bad_indices(key):
    with pytest.raises(IndexError):
        fuse.asarray(CUBE)[key]


def test_a_mask_needs_as_many_values_as_it_has_places():
    a = fuse.arange(5.0)
    with pytest.raises(ValueError, match="cannot assign 3 input values to the 2 output"):
        a[a > 2] = [1, 2, 3]


@pytest.mark.cpu
def test_a_loop_over_elements_compiles_nothing():
    def program(xp):
        a = xp.asarray(np.ones((6, 6)))
        before = a * 2
        for i in range(1, 6):
            for j in range(1, 6):
                a[i, j] = a[i - 1, j] + a[i, j - 1]
        return a, before

    with fuse.options(min_kernel_size=16384), counted() as moved:
        like_numpy(program)
    assert moved.compiles == moved.launches == 0


def test_a_full_lookup_table_needs_no_check():
    table, image = np.arange(256)[::-1] * 2, np.array([0, 7, 200, 255], np.uint8)
    result = fuse.asarray(table)[fuse.asarray(image)]
    assert "report" not in fuse.source(result)
    assert_same(result, table[image])
    with pytest.raises(IndexError):
        np.asarray(fuse.asarray(table[:255])[fuse.asarray(image)])


def test_sparse_masks():
    def program(xp):
        a, b = xp.arange(200.0).reshape(10, 20) * 3, xp.ones((10, 20))
        rare = a % 50 == 0
        picked = a[rare]
        b[rare] = picked * b[rare] + a.T.T[rare]
        rare[0, 0], rare[0, 1] = False, True  # as many, but `picked` is no longer in step
        a[rare] = picked
        return a, b, picked, *xp.nonzero(rare), xp.flatnonzero(a < 0)

    with fuse.options(min_kernel_size=1000):
        assert_same(program(fuse), program(np))


def test_an_evenly_spaced_list_gives_a_copy():
    def program(xp):
        a = xp.asarray(np.arange(60).reshape(4, 5, 3))
        picked = [
            a[..., [2, 1, 0]],
            a[:, [1, 3]],
            a[[0, 1, 2, 3]],
            a[..., [4, 2], 1:],
            a[[3, 0], ...],
        ]
        picked[2][0] = -1
        a[1] = -2
        return a, *picked

    with fuse.options(min_kernel_size=1000):
        assert_same(program(fuse), program(np))
    with pytest.raises(IndexError):
        fuse.zeros((4, 3))[:, [1, 2, 3]]


@pytest.mark.parametrize(
    "statement",
    [
        "a += 1.5",
        "a[1:] *= 1j",
        "a /= a",
        "a[[0]] += 0.5",
        "fixed += 1.5",
        "fixed[4] = 1",
        "fixed[0, 0, 0] = 1",
        "fixed[..., ...] = 1",
        "fixed[0] = 2**70",
        "fixed.flat[8] = 1",
    ],
)
def test_a_refused_write_has_numpys_type_of_error(statement):
    errors = []
    for xp in (np, fuse):
        a, fixed = xp.ones((4, 2), int), xp.ones((4, 2), int)
        fixed.flags.writeable = False
        with pytest.raises((TypeError, ValueError)) as raised:
            exec(statement, {"a": a, "fixed": fixed})
        errors.append(raised.type)
    assert errors[0] is errors[1]
