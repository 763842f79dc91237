"""Drivers, compilers and cards that do not match, and other libraries' copies of them."""

import mmap
import os

import pytest
from checks import run_python
from fuse_backends import rocm
from toolchain import need_compiler

from fuse.base.backend import load_backend

SUM = """
import fuse
x = fuse.arange(1000.0) * 2
print(x.device, float(x.sum()))
try:
    fuse.zeros(1, device="cuda")
except fuse.DeviceError as error:
    print(error)
"""


@pytest.mark.skipif("FUSE_SIM_CUDA_DRIVER" not in os.environ, reason="needs the CUDA simulator")
@pytest.mark.parametrize(
    ("setting", "printed"),
    [
        ({"FUSE_SIM_CUDA_DEVICES": "sm_990"}, ["cuda:0 999000.0"]),
        ({"FUSE_SIM_CUDA_DEVICES": "sm_35"}, ["cpu 999000.0", "not for sm_35"]),
        ({"FUSE_SIM_CUDA_VERSION": "11080"}, ["cpu 999000.0", "CUDA 11", "Update the driver"]),
    ],
    ids=["new card", "old card", "old driver"],
)
def test_a_card_or_driver_that_nvrtc_does_not_fit(setting, printed):
    output = run_python(SUM, **setting)
    assert all(part in output for part in printed), output


def test_nvrtc_keeps_no_cache_of_its_own():
    need_compiler("cuda")
    nvrtc = load_backend("cuda")._compiler()
    has_cache = (nvrtc.major, nvrtc.minor) >= (12, 9)
    assert ("--no-cache" in nvrtc.options("sm_90", False)) == has_cache


def test_an_old_libstdcxx_is_named_with_its_cure(monkeypatch):
    def fail(name):
        raise RuntimeError(
            "failed to dlopen: /lib/libstdc++.so.6: version `CXXABI_1.3.15' not found "
            "(required by /env/lib/libamdhip64.so)"
        )

    monkeypatch.setattr(rocm, "_bindings", fail)
    with pytest.raises(RuntimeError, match=r"newer libstdc.*LD_PRELOAD=/env/lib/libstdc\+\+.so.6"):
        rocm.device_count()


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="ROCm needs Linux")
def test_two_hip_runtimes_share_no_streams(tmp_path):
    def mapped(name):
        (tmp_path / name).write_bytes(b"0")
        with open(tmp_path / name, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    rocm._check_one_runtime.cache_clear()
    with (
        mapped("libamdhip64.so"),
        mapped("libamdhip64.so.6.3"),
        pytest.raises(BufferError, match=r"several HIP runtimes.*libamdhip64.so.6.3.*ROCM_PATH"),
    ):
        rocm.Hip(None).check_streams_are_shared()
