"""Plants faults in fuse's own backend and prelude. test_simulator.py runs this for each vendor."""

import os

import numpy as np
import pytest
from fuse_backends.gpu import compiler as gpu_compiler

import fuse
from fuse.base.placement import get_device

VENDOR = os.environ["VENDOR"]
VALUES = np.arange(1001, dtype=np.float32)


@pytest.fixture(autouse=True)
def device(monkeypatch):
    monkeypatch.setenv("FUSE_SIM_STICKY", "0")
    with fuse.options(device=VENDOR):
        yield get_device(VENDOR)


def change_arguments(monkeypatch, change):
    """Have `change` edit the first two 8-byte fields of each launch's arguments."""
    queue = get_device(VENDOR).queue
    launch, fields = queue.launch, np.frombuffer(queue.buffer, np.uint64)[1:3]

    def faulty(*call):
        fields[:] = change(*fields.tolist())
        return launch(*call)

    monkeypatch.setattr(queue, "launch", faulty)


def test_no_fault():
    assert (np.asarray(fuse.asarray(VALUES) * 2) == VALUES * 2).all()


def test_read_past_an_array_but_within_its_pooled_block(monkeypatch):
    change_arguments(monkeypatch, lambda source, target: (source + 16, target))
    with pytest.raises(fuse.DeviceError, match=r"out-of-bounds read .* 4004-byte"):
        np.asarray(fuse.asarray(VALUES) * 2)


def test_misaligned_vector(monkeypatch):
    x = fuse.asarray(np.ones(2**15 + 1, np.float32))
    change_arguments(monkeypatch, lambda source, target: (source + 4, target))
    with pytest.raises(fuse.DeviceError, match="misaligned read of 16 bytes"):
        np.asarray(x[:-1] * 2)


def test_swapped_argument_shows_even_in_recycled_memory(monkeypatch):
    test_no_fault()  # leaves the right answer in a pooled block
    change_arguments(monkeypatch, lambda source, target: (target, source))
    assert np.isnan(np.asarray(fuse.asarray(VALUES) * 2)).all()


def test_missing_barrier(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSE_CACHE_DIR", str(tmp_path))
    headers = gpu_compiler.headers()
    faulty = {name: text.replace("target::barrier();", ";") for name, text in headers.items()}
    monkeypatch.setattr(gpu_compiler, "headers", lambda: faulty)
    with pytest.raises(fuse.DeviceError, match="missing barrier"):
        np.asarray(fuse.sum(fuse.asarray(np.ones(20_000, np.int32))))
