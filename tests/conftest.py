import os
import tempfile

import pytest
from fuse_backends.gpu import device as gpu_device

import fuse


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where arrays go: cpu, cuda or rocm")


def pytest_configure(config):
    config.addinivalue_line("markers", "large: too much work for a simulated GPU")
    config.addinivalue_line("markers", "cpu: about the CPU backend, whatever --device says")
    # Unloading a kernel waits for the GPU, so counts of waits would depend on the tests before.
    gpu_device.MAX_MODULES = 8192
    if "FUSE_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="fuse-cache-")
        config.add_cleanup(cache.cleanup)
        os.environ["FUSE_CACHE_DIR"] = cache.name


@pytest.fixture
def device(request):
    return "cpu" if request.node.get_closest_marker("cpu") else request.config.getoption("--device")


@pytest.fixture(autouse=True)
def kernels_for_everything(request, device):
    if request.node.get_closest_marker("large") and os.environ.get("FUSE_SIMULATED"):
        pytest.skip("too large to simulate")
    fuse.set_options(device=device, min_kernel_size=0)
