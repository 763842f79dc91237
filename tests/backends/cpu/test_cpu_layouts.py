"""Layouts that the CPU has quick ways for: interleaved channels, sliced rows and kept values."""

import numpy as np
import pytest
from checks import assert_same, counted, like_numpy
from fuse_backends.cpu import elementwise, tiling
from fuse_backends.cpu import rows as row_routines

import fuse

pytestmark = pytest.mark.cpu

DTYPES = ["u1", "i2", "f4", "i8", "c16"]
COUNTS = [1, 7, 31, 33, 1000, 6007]


@pytest.fixture(autouse=True)
def streaming(monkeypatch):
    monkeypatch.setattr(tiling, "STREAM_BYTES", 0)
    monkeypatch.setattr(elementwise, "SKEWED_BYTES", 0)


def numbers(shape, dtype):
    return np.random.default_rng(0).integers(0, 100, shape).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_reading_channels(dtype):
    for count in COUNTS:
        for channels in (3, 4, 5, 19):
            for shape in ((1, count, channels), (3, count, channels), (count, 3, channels)):
                host = numbers(shape, dtype)

                def mixed(xp, host=host):
                    x = xp.asarray(host)[:, -host.shape[1] // 2 :]
                    return x[..., 2] - x[..., 0] + x[..., 1]

                like_numpy(mixed)


@pytest.mark.parametrize("dtype", DTYPES)
def test_channels_to_planes_and_back(dtype):
    for count in COUNTS:
        for channels in (*range(2, 18), 19, 40):
            for shape in ((count, channels), (channels, count), (2, count, channels)):
                host = numbers(shape, dtype)
                assert_same(fuse.asarray(host).mT + 1, host.mT + 1)


@pytest.mark.parametrize(
    ("dtype", "channels"), [("u1", 3), ("i2", 4), ("f4", 3), ("i8", 2), ("f4", 5), ("u1", 4)]
)
def test_writing_channels(dtype, channels):
    def relative(x):
        return x - x.max(-1, keepdims=True)

    for count in (2500, 6007):
        host = numbers((count, channels + 1), dtype)
        part = host[:, 1:].copy()
        assert_same(relative(fuse.asarray(part)), relative(part))
        # The channel between those that are written must stay as it is.
        x = fuse.asarray(host)
        x[:, 1:], host[:, 1:] = relative(fuse.asarray(part)), relative(part)
        assert_same(x, host)


@pytest.mark.parametrize("narrow_first", [True, False])
def test_streamed_rows_may_start_anywhere(narrow_first):
    for length in (140, 600, 1024, 2051):
        host = numbers((9, length + 2), "f4")

        def slopes(xp, host=host):
            x = xp.asarray(host)
            slope = x[1:, 2:] - x[:-1, :-2]
            results = [slope > 0, slope, slope.astype("f8")]
            return results if narrow_first else results[::-1]

        like_numpy(slopes)


def test_kept_values_have_the_bits_of_recomputed_ones(monkeypatch):
    def program(x):
        weights = fuse.exp(x - x.max(-1, keepdims=True))
        spread = fuse.log1p(weights.astype("f8")) - weights.sum(-1, keepdims=True)
        return weights / weights.sum(-1, keepdims=True) + spread / spread.min(-1, keepdims=True)

    for length in (100, 128, 1031):
        host = np.random.default_rng(0).normal(0, 30, (71, length)).astype("f4")
        kept = program(fuse.asarray(host))
        (kernel,) = fuse.explain(kept).kernels
        assert kernel.source.count("at.keep(") == 2
        with counted() as moved:
            fuse.evaluate(kept)
        assert moved.launches == 1
        with monkeypatch.context() as patch:
            patch.setattr(row_routines, "KEPT_BYTES", 0)
            assert_same(kept[1:], np.asarray(program(fuse.asarray(host[1:]))))
