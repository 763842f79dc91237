"""Plants each fault that the simulator must catch. test_simulator.py runs this for each vendor."""

import ctypes
import os
import signal
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from driver_calls import DRIVERS, DriverError

VENDOR = os.environ["VENDOR"]
HERE = Path(__file__).parent
SOURCE = (HERE / "kernels.cu").read_text()
POISON = -1
driver = DRIVERS[VENDOR]()
BINARY = driver.compile(SOURCE)
MODULE = driver.ModuleLoadData(BINARY)


@pytest.fixture(autouse=True)
def clean_device():
    yield
    driver.use(0)
    driver.reset()


def launch(name, grid, block, layout, *args, stream=0, module=MODULE):
    function = driver.ModuleGetFunction(module, name.encode())
    driver.launch(function, grid, block, struct.pack(layout, *args), stream)


def run(*args, **kwargs):
    launch(*args, **kwargs)
    driver.synchronize()


def fails(code, text):
    return pytest.raises(DriverError, match=f"^{code}: .*{text}")


def by_vendor(cuda, rocm):
    return cuda if VENDOR == "cuda" else rocm


def ramp(n):
    return np.arange(n, dtype=np.int32)


def child(script, **variables):
    start = f"from driver_calls import *\ndriver = DRIVERS[{VENDOR!r}]()\n"
    return subprocess.run(
        [sys.executable, "-c", start + script],
        cwd=HERE,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


# ---- correct kernels give correct answers ----


def test_grid_covers_an_array():
    x, y = driver.put(ramp(1000)), driver.allocate(4000)
    run("scale", 8, 128, "PPii", x, y, 1000, 3)
    assert (driver.get(y, 1000) == 3 * ramp(1000)).all()


def test_three_dimensional_launch():
    out = driver.allocate(4 * 24 * 30)
    run("positions", (2, 3, 4), (5, 3, 2), "P", out)
    assert (driver.get(out, 24 * 30) == ramp(24 * 30)).all()


@pytest.mark.parametrize("packed", [True, False])
def test_parameters_of_any_type(packed):
    out = driver.allocate(40)
    if packed:
        run("mixed", 1, 1, "b7xhdfPH", -3, 300, 0.25, 1.5, out, 60000)
    else:
        parts = [("b", -3), ("hd", 300, 0.25), ("f", 1.5), ("P", out), ("H", 60000)]
        values = [ctypes.create_string_buffer(struct.pack(*part)) for part in parts]
        pointers = (ctypes.c_void_p * 5)(*map(ctypes.addressof, values))
        function = driver.ModuleGetFunction(MODULE, b"mixed")
        driver.launch_raw(function, 1, 1, 0, ctypes.addressof(pointers), 0)
    assert driver.get(out, 5, np.float64).tolist() == [-3, 300, 0.25, 1.5, 60000]


@pytest.mark.parametrize("device", [0, 1])
def test_shuffles_ballots_and_atomics(device):
    driver.use(device)
    module = driver.ModuleLoadData(driver.compile(SOURCE, device))
    values = np.random.default_rng(0).integers(0, 1000, 768, dtype=np.int32)
    x, sums = driver.put(values), driver.allocate(12)
    run("block_sums", 3, 256, "PP", x, sums, module=module)
    assert (driver.get(sums, 3) == values.reshape(3, 256).sum(axis=1)).all()

    total, votes = driver.put(np.int32([0])), driver.allocate(8 * 768)
    run("count_odd", 3, 256, "PPP", x, total, votes, module=module)
    assert driver.get(total, 1) == (values & 1).sum()
    width = driver.warp_sizes[device]
    bits = (values & 1).astype(np.uint64).reshape(-1, width) << np.arange(width, dtype=np.uint64)
    assert (driver.get(votes, 768, np.uint64) == bits.sum(axis=1).repeat(width)).all()


def test_binary_from_an_earlier_process(tmp_path):
    (tmp_path / "binary").write_bytes(BINARY)
    script = f"""
module = driver.ModuleLoadData(open({str(tmp_path / "binary")!r}, "rb").read())
out = driver.allocate(16)
driver.launch(driver.ModuleGetFunction(module, b"positions"), 2, 2, out.to_bytes(8, "little"))
print(driver.get(out, 4))
"""
    assert child(script).stdout == "[0 1 2 3]\n"


# ---- memory ----


def test_fresh_memory_is_poisoned():
    pointer = driver.allocate(64)
    assert np.isnan(driver.get(pointer, 8, np.float64)).all()
    run("read_shared", 1, 64, "Pi", pointer, 0)
    assert driver.get(pointer, 1) == POISON


def test_read_past_the_end():
    x, y = driver.put(ramp(1000)), driver.allocate(4096)
    with fails(700, "thread 104: out-of-bounds read of 4 bytes at offset 4000 of a 4000-byte"):
        run("scale", 8, 128, "PPii", x, y, 1001, 3)


@pytest.mark.parametrize("offset", [-1, 13])
@pytest.mark.parametrize("access", ["read", "write"])
def test_one_byte_out_of_bounds(offset, access):
    block = driver.allocate(13)
    run("move_byte", 1, 1, "PP", block, block + 12)
    ends = (block + offset, block) if access == "read" else (block, block + offset)
    with fails(700, f"{access} of 1 bytes at offset {offset} of a 13-byte"):
        run("move_byte", 1, 1, "PP", *ends)


def test_vector_that_straddles_the_end():
    block = driver.allocate(31)
    with fails(700, "read of 16 bytes at offset 16 of a 31-byte"):
        run("move_quad", 1, 1, "PP", block + 16, block)


@pytest.mark.parametrize("offsets", [(4, 32), (32, 8), (1, 32)])
def test_misaligned_vector(offsets):
    block = driver.allocate(64)
    run("move_quad", 1, 1, "PP", block + 16, block + 32)
    with fails(by_vendor(716, 700), "misaligned .* multiple of 16"):
        run("move_quad", 1, 1, "PP", *(block + offset for offset in offsets))


def test_shared_index_out_of_bounds():
    with fails(700, "out-of-bounds array index 64"):
        run("read_shared", 1, 64, "Pi", driver.allocate(4), 64)


def test_kernel_given_a_host_pointer():
    host = ramp(4)
    with fails(700, "not device memory"):
        run("scale", 1, 4, "PPii", host.ctypes.data, driver.allocate(16), 4, 1)


def test_use_after_free():
    block = driver.allocate(16)
    driver.free(block)
    with fails(1, "not the start of a live allocation"):
        driver.free(block)
    with fails(700, "freed"):
        run("move_byte", 1, 1, "PP", block, driver.allocate(1))


def test_host_may_not_touch_device_memory():
    script = (
        "p = driver.put([1, 2]); print(driver.get(p, 1), flush=True); ctypes.string_at(p, 1 + 1)"
    )
    result = child(script)
    assert (result.stdout, result.returncode) == ("[1]\n", -signal.SIGSEGV)


def test_bad_copies():
    block, host = driver.allocate(16), ramp(5)
    with fails(1, "copy of 17 bytes at offset 0 of a 16-byte"):
        driver.MemcpyHtoD(block, host.ctypes.data, 17)
    with fails(1, "not a device pointer"):
        driver.MemcpyHtoD(host.ctypes.data, block, 16)


def test_fault_is_reported_late_and_sticks():
    block = driver.allocate(4)
    launch("move_byte", 1, 1, "PP", block + 4, block)
    for call in (driver.synchronize, lambda: driver.allocate(4)):
        with fails(700, "move_byte"):
            call()


def test_trap_does_not_end_the_process():
    with fails(719, "division by zero"):
        run("divide", 1, 1, "Pi", driver.put([1]), 0)


# ---- barriers ----


@pytest.mark.parametrize("reverse", ["0", "1"])
@pytest.mark.parametrize("threads", [(0, 70), (70, 0), (4, 5)])
@pytest.mark.parametrize("skip", [1, 2])
def test_missing_barrier(monkeypatch, reverse, threads, skip):
    monkeypatch.setenv("FUSE_SIM_REVERSE", reverse)
    out = driver.allocate(8)
    run("hand_over", 1, 128, "Piii", out, *threads, 0)
    assert driver.get(out, 2).tolist() == [5, 6]
    with fails(719, "missing barrier"):
        run("hand_over", 1, 128, "Piii", out, *threads, skip)


@pytest.mark.parametrize("leaver", [0, 127])
def test_barrier_that_a_thread_skips(leaver):
    run("leave_before_barrier", 1, 128, "i", -1)
    with fails(719, "only 127 of 128 threads reach the barrier"):
        run("leave_before_barrier", 1, 128, "i", leaver)


def test_threads_at_different_barriers():
    with fails(719, "different barriers"):
        run("split_barriers", 1, 64, "P", driver.allocate(256))


def test_shuffle_that_a_lane_skips():
    with fails(719, "not all lanes reach"):
        run("leave_before_shuffle", 1, 64, "P", driver.allocate(256))


# ---- arguments and limits ----


def test_swapped_argument():
    x, y = driver.put(ramp(8)), driver.allocate(32)
    with fails(700, "write of 4 bytes .* not device memory"):
        run("scale", 1, 8, "PiiP", x, 8, 3, y & 0x7FFFFFFF)


def test_swapped_input_and_output():
    x, y = driver.put(ramp(8)), driver.allocate(32)
    run("scale", 1, 8, "PPii", y, x, 8, 1)
    assert (driver.get(y, 8) == POISON).all()


def test_argument_buffer_too_short():
    with fails(by_vendor(701, 1), "20 bytes of arguments were given, but scale takes 24"):
        launch("scale", 1, 1, "PPi", 0, 0, 0)


@pytest.mark.parametrize(
    "grid, block, text",
    [
        (0, 1, "empty"),
        (1, 1025, "threads in a block"),
        (2**31, 1, "blocks along x"),
        ((1, 2**16 + 1), 1, "blocks along y"),
    ],
)
def test_launch_limits(grid, block, text):
    with fails(1, text):
        launch("positions", grid, block, "P", 0)


def test_launch_bounds():
    with fails(by_vendor(1, 719), "launch bounds: 512, over the limit of 256"):
        launch("block_sums", 1, 512, "PP", 0, 0)


def test_lowered_limits(tmp_path):
    (tmp_path / "binary").write_bytes(BINARY)
    script = f"""
module = driver.ModuleLoadData(open({str(tmp_path / "binary")!r}, "rb").read())
def launch(name, grid, block, nbytes):
    driver.launch(driver.ModuleGetFunction(module, name), grid, block, bytes(nbytes))
driver.free(driver.allocate(1000))
driver.allocate(600)
for call in (
    lambda: driver.allocate(401),
    lambda: launch(b"positions", 6, 1, 8),
    lambda: launch(b"positions", 1, 129, 8),
    lambda: launch(b"wide_arguments", 1, 1, 3008),
    lambda: launch(b"much_shared", 1, 1, 8),
):
    try:
        call()
    except DriverError as error:
        print(error)
"""
    limits = dict(MEMORY=1000, MAX_GRID=5, MAX_THREADS=128, ARGUMENT_BYTES=3000, SHARED_BYTES=8192)
    result = child(script, **{f"FUSE_SIM_{name}": str(value) for name, value in limits.items()})
    expected = [
        "2: out of memory: 400 bytes are free",
        "1: blocks along x: 6, over the limit of 5",
        "1: threads in a block: 129, over the limit of 128",
        "1: bytes of arguments: 3008, over the limit of 3000",
        "1: bytes of shared memory: 16384, over the limit of 8192",
    ]
    assert result.stdout.splitlines() == expected, result.stderr


def test_bad_modules():
    with fails(500, "no extern .* named absent"):
        driver.ModuleGetFunction(MODULE, b"absent")
    with fails(200, "damaged"):
        driver.ModuleLoadData(BINARY[:200] + b"\x55\xaa" + BINARY[202:])
    driver.use(1)
    with fails(209, f"is for {driver.archs[0]}, but the device is {driver.archs[1]}"):
        driver.ModuleLoadData(BINARY)


# ---- contexts and devices ----


def test_new_thread_does_not_inherit_the_device():
    driver.use(1)
    with ThreadPoolExecutor(1) as pool:
        if VENDOR == "cuda":
            with fails(201, "no context is current on this thread"):
                pool.submit(driver.allocate, 4).result()
        else:
            assert (pool.submit(driver.GetDevice).result(), driver.GetDevice()) == (0, 1)


def test_function_of_another_device():
    driver.use(1)
    with fails(by_vendor(400, 101), "function"):
        launch("positions", 1, 1, "P", driver.allocate(4))


def test_memory_of_another_device():
    driver.use(1)
    block = driver.allocate(4)
    driver.use(0)
    with fails(700, "write of device 1's memory"):
        run("positions", 1, 1, "P", block)


# ---- waits ----


def test_download_is_not_visible_before_a_wait():
    stream, host, x = driver.stream(), driver.pinned_array(4), driver.put(ramp(4))
    driver.synchronize()
    driver.copy_async("DtoH", host.ctypes.data, x, 16, stream)
    assert (host == POISON).all()
    with fails(600, "not run yet"):
        driver.StreamQuery(stream)
    driver.StreamSynchronize(stream)
    assert (host == ramp(4)).all()


def test_pinned_upload_is_read_late_and_pageable_at_once():
    stream, x = driver.stream(), driver.allocate(8)
    pinned, pageable = driver.pinned_array(1), np.int32([1])
    pinned[0] = 1
    driver.copy_async("HtoD", x + 4, pageable.ctypes.data, 4, stream)
    driver.copy_async("HtoD", x, pinned.ctypes.data, 4, stream)
    pinned[0] = pageable[0] = 2
    driver.StreamSynchronize(stream)
    assert driver.get(x, 2).tolist() == [2, 1]


@pytest.mark.parametrize("flags, expected", [(0, [0, 1]), (1, [POISON, POISON])])
def test_default_stream_waits_only_for_blocking_streams(flags, expected):
    out = driver.allocate(8)
    launch("positions", 1, 2, "P", out, stream=driver.stream(flags))
    assert driver.get(out, 2).tolist() == expected


@pytest.mark.parametrize("wait, expected", [(True, [0, 1]), (False, [POISON, POISON])])
def test_missing_wait_between_streams(wait, expected):
    first, second, event = driver.stream(), driver.stream(), driver.event()
    x, y = driver.allocate(8), driver.allocate(8)
    launch("positions", 1, 2, "P", x, stream=first)
    driver.EventRecord(event, first)
    if wait:
        driver.StreamWaitEvent(second, event, 0)
    launch("scale", 1, 2, "PPii", x, y, 2, 1, stream=second)
    driver.StreamSynchronize(second)
    assert driver.get(y, 2).tolist() == expected


def test_elapsed_time_needs_a_wait():
    start, end = driver.event(), driver.event()
    with fails(400, "no time"):
        driver.EventElapsedTime(start, end)
    for event in (start, end):
        driver.EventRecord(event, 0)
    with fails(600, "not been waited for"):
        driver.EventElapsedTime(start, end)
    driver.EventSynchronize(end)
    assert driver.EventElapsedTime(start, end) >= 0
