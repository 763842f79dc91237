import ctypes
import gc
import sys
import threading
from itertools import count

import numpy as np
import pytest
from checks import run_python
from fuse_backends.common.pool import MAX_IDLE_BLOCKS, Pool, size_class
from fuse_backends.cpu import memory as cpu_memory

import fuse


class Heap:
    """Hands out made-up addresses, up to a capacity, and checks how they come back."""

    def __init__(self, capacity=1 << 40):
        self.capacity, self.live, self.addresses = capacity, {}, count(64, 64)

    def allocate(self, size):
        if sum(self.live.copy().values()) + size > self.capacity:
            raise MemoryError
        pointer = next(self.addresses)
        self.live[pointer] = size
        return pointer

    def free(self, pointer, size):
        assert self.live.pop(pointer) == size

    def pool(self, limit=1 << 30):
        return Pool(self.allocate, self.free, limit)


def test_size_classes_waste_an_eighth_at_most():
    for nbytes in [513, 1000, 1024, 1025, 10**6, 2**32 + 1]:
        size = size_class(nbytes)
        assert nbytes <= size <= nbytes * 1.125
        assert size % 64 == 0 and size_class(size) == size
    assert size_class(0) == size_class(512) == 512


def test_a_block_is_reused_only_after_its_last_reference():
    pool = Heap().pool()
    first = pool.take(1000)
    pointer = first.pointer
    second = pool.take(1000)
    assert second.pointer != pointer
    del first
    assert pool.take(990).pointer == pointer


def test_the_longest_unused_blocks_go_first():
    heap = Heap()
    pool = heap.pool(limit=2048)
    blocks = [pool.take(1024) for _ in range(4)] + [pool.take(4096)]
    pointers = [block.pointer for block in blocks]
    while blocks:
        del blocks[0]
    assert list(heap.live) == pointers[2:4]
    pool.release()
    assert (heap.live, pool.idle_bytes) == ({}, 0)


def test_the_number_of_idle_blocks_is_bounded():
    heap = Heap()
    pool = heap.pool()
    [pool.take(1) for _ in range(MAX_IDLE_BLOCKS + 50)]
    assert len(heap.live) == MAX_IDLE_BLOCKS


def test_running_out_releases_and_retries_and_then_names_the_size():
    pool = Heap(capacity=10_000).pool()
    pool.take(8000)
    held = pool.take(4000)
    with pytest.raises(MemoryError, match="7000 bytes"):
        pool.take(7000)
    del held
    assert pool.take(7000).size >= 7000


def test_a_collection_inside_the_pool_does_not_deadlock():
    heap = Heap()

    def free(pointer, size):
        heap.free(pointer, size)
        gc.collect(0)

    pool = Pool(heap.allocate, free, limit=0)
    gc.disable()
    try:
        plain, cycle = pool.take(1), [pool.take(1)]
        cycle.append(cycle)
        del cycle, plain
    finally:
        gc.enable()
    assert heap.live == {}


def test_threads_never_share_a_block():
    heap, owners, clashes = Heap(), {}, []
    pool = heap.pool(limit=4096)

    def work(name):
        for i in range(3000):
            block = pool.take(512 << i % 3)
            if owners.setdefault(block.pointer, name) != name:
                clashes.append(block.pointer)
            del owners[block.pointer]

    threads = [threading.Thread(target=work, args=(name,)) for name in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    pool.release()
    assert (clashes, heap.live) == ([], {})


@pytest.mark.parametrize("nbytes", [1, 100_000, 1 << 20, 5 << 20])
def test_host_memory_is_aligned_and_writable(nbytes):
    pool = cpu_memory.HostPool()
    blocks = [pool.take(nbytes) for _ in range(17)]
    for value, block in enumerate(blocks):
        assert block.pointer % 64 == 0
        ctypes.memset(block.pointer + block.size - 1, value, 1)
    assert [ctypes.string_at(b.pointer + b.size - 1, 1)[0] for b in blocks] == list(range(17))
    if nbytes >= cpu_memory.MAPPED_BYTES:
        assert len({block.pointer % 4096 for block in blocks}) == 16


@pytest.mark.parametrize("nbytes", [1 << 60, 1 << 70])
def test_impossible_host_sizes_raise_memory_error(nbytes):
    with pytest.raises(MemoryError, match=str(nbytes)):
        cpu_memory.HostPool().take(nbytes)


def test_release_memory_frees_what_no_array_uses():
    kept, dropped = (fuse.asarray(np.full(1 << 18, n, float), device="cpu") for n in (1, 2))
    fuse.release_memory()
    del dropped
    assert fuse.release_memory("cpu") >= 2 << 20
    assert (fuse.release_memory("cpu"), np.asarray(kept).sum()) == (0, 1 << 18)
    with pytest.raises(ValueError, match="unknown device 'tpu'"):
        fuse.release_memory("tpu")


def test_outgrown_host_blocks_are_freed():
    pool = cpu_memory.HostPool()
    for megabytes in range(2, 200, 2):
        block = pool.take(megabytes << 20)
        assert pool.idle_bytes <= 1.5 * block.size + cpu_memory.SPARE_BYTES


def test_a_steady_loop_reuses_its_host_blocks(monkeypatch):
    fresh, allocate = [], cpu_memory._allocate
    monkeypatch.setattr(cpu_memory, "_allocate", lambda size: fresh.append(size) or allocate(size))
    monkeypatch.setattr(cpu_memory, "_resident_bytes", lambda: 0)
    pool = cpu_memory.HostPool()
    for _ in range(20):
        blocks = [pool.take(megabytes << 20) for megabytes in (300, 80, 300, 1)]
        del blocks
    assert len(fresh) == 4


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says how much memory is in use")
def test_unused_host_blocks_make_way_for_numpy():
    code = """
import ctypes, time, numpy as np
from fuse_backends.cpu import memory
memory.PATIENCE = 1000
pool = memory.HostPool()
block = pool.take(300 << 20)
ctypes.memset(block.pointer, 1, block.size)
del block
time.sleep(0.05)
print(pool.idle_bytes > 0)
theirs = np.ones(300 << 20, np.uint8)
for _ in range(1000):
    time.sleep(0.01 * bool(pool.idle_bytes))
print(pool.idle_bytes)
"""
    assert run_python(code).split() == ["True", "0"]
