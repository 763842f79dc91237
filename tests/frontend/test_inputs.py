"""Inputs as people really have them."""

import numpy as np
import pytest
from checks import assert_same

import fuse

CLEAN = np.arange(1.0, 13.0).reshape(3, 4)


def unaligned(folder):
    array = np.ndarray(CLEAN.shape, float, bytearray(CLEAN.nbytes + 1), 1)
    array[...] = CLEAN
    return array


def field(folder, align=False):
    records = np.zeros(CLEAN.shape, np.dtype([("tag", "i1"), ("value", "f8")], align=align))
    records["value"] = CLEAN
    return records["value"]


def mapped(folder, mode="r"):
    CLEAN.tofile(folder / "data")
    return np.memmap(folder / "data", float, mode, shape=CLEAN.shape)


SHAREABLE = {
    "Fortran order": lambda folder: np.asfortranarray(CLEAN),
    "negative strides": lambda folder: CLEAN[::-1, ::-1].copy()[::-1, ::-1],
    "zero strides": lambda folder: np.broadcast_to(CLEAN[0], CLEAN.shape),
    "read-only": lambda folder: np.frombuffer(CLEAN.tobytes()).reshape(CLEAN.shape),
    "memory-mapped": mapped,
    "aligned field": lambda folder: field(folder, align=True),
}
COPIED = {
    "unaligned": unaligned,
    "byte-swapped": lambda folder: CLEAN.astype(CLEAN.dtype.newbyteorder()),
    "packed field": field,
}
OTHERS = {
    "nested lists": lambda folder: CLEAN.tolist(),
    "list of rows": lambda folder: [CLEAN[0], fuse.asarray(CLEAN[1]), tuple(CLEAN[2])],
    "memoryview": lambda folder: CLEAN.data,
}
ALL = SHAREABLE | COPIED | OTHERS


@pytest.mark.parametrize("kind", ALL)
def test_same_result_as_a_clean_array(kind, tmp_path):
    given = ALL[kind](tmp_path)
    want = np.array(given, float) * CLEAN
    x, target = fuse.asarray(CLEAN), fuse.empty(CLEAN.shape)
    target[...] = given
    for got in (fuse.asarray(given) * x, fuse.multiply(given, x), target * x):
        assert_same(got, want)


@pytest.mark.cpu
@pytest.mark.parametrize("kind", SHAREABLE | COPIED)
def test_sharing_is_exact_or_refused(kind, tmp_path):
    given = ALL[kind](tmp_path)
    want = np.array(given, float) * 2
    if not given.dtype.isnative:
        assert fuse.asarray(given, copy=False) is given
    elif kind in COPIED:
        with pytest.raises(ValueError, match="Leave out copy=False"):
            fuse.asarray(given, copy=False)
    else:
        assert_same(fuse.asarray(given, copy=False) * 2, want)
    assert_same(fuse.fused(lambda x: x * 2)(given), want)

    double = fuse.fused(lambda x: x.__imul__(2))
    if given.flags.writeable:
        assert double(given) is given
        np.testing.assert_array_equal(given, want)
    else:
        with pytest.raises(ValueError, match="read-only"):
            double(given)


@pytest.mark.cpu
def test_writes_reach_a_mapped_file(tmp_path):
    fuse.asarray(mapped(tmp_path, "r+"), copy=False)[...] *= 2
    assert_same(np.fromfile(tmp_path / "data"), CLEAN.ravel() * 2)


def test_pandas_columns():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(CLEAN, columns=list("abcd"), index=[5, 3, 1])
    assert_same([fuse.asarray(frame), fuse.asarray(frame.b)], [CLEAN, CLEAN[:, 1]])
    x = fuse.asarray(CLEAN[:, 0])
    for product in (x * frame.b, frame.b * x, np.multiply(x, frame.b), fuse.multiply(frame.b, x)):
        pandas.testing.assert_series_equal(product, CLEAN[:, 0] * frame.b)
    assert_same(fuse.asarray(pandas.Series([1.5, None], dtype="Float64")), np.array([1.5, np.nan]))
    assert fuse.asarray(pandas.Series(["a", "b"])).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "given",
    [
        np.ma.masked_array([1.0, 2.0], [True, False]),
        np.array([1, None]),
        np.array(["1", "2"]),
        np.array(["2020-01-01"] * 2, "M8[D]"),
        np.zeros(2, "i4,f8"),
        np.ones(2, np.longdouble),
        np.ones(2, ">f4"),
    ],
    ids=repr,
)
def test_what_kernels_cannot_hold_is_left_to_numpy(given):
    def outcome(use, xp):
        try:
            result = use(xp, xp.ones(2))
        except TypeError as error:
            return str(error)
        return str(result), getattr(result, "dtype", None)

    for use in (
        lambda xp, x: xp.asanyarray(given),
        lambda xp, x: xp.sum(given),
        lambda xp, x: x + given,
        lambda xp, x: xp.where(x, given, given),
        lambda xp, x: xp.zeros(2, given.dtype),
    ):
        assert outcome(use, fuse) == outcome(use, np)
