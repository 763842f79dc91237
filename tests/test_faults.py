"""Where fuse meets other libraries, threads, decorators and gradients, it gives NumPy's answers."""

import inspect

import faults
import large_faults
import numpy as np
import pytest

import fuse

pytestmark = [pytest.mark.cpu, pytest.mark.filterwarnings("ignore")]

CASES = {
    name: case
    for module in (faults, large_faults)
    for name, case in vars(module).items()
    if inspect.isfunction(case) and case.__module__ == module.__name__ and name[0] != "_"
}
MAY_REFUSE = faults.MAY_REFUSE | large_faults.MAY_REFUSE


def assert_alike(got, want):
    if isinstance(want, tuple | list):
        assert len(got) == len(want)
        for one, other in zip(got, want):
            assert_alike(one, other)
    elif isinstance(want, str | bytes):
        assert got == want
    else:
        np.testing.assert_allclose(np.asarray(got), np.asarray(want), 1e-6, 1e-6, strict=False)
        assert np.shape(got) == np.shape(want)


@pytest.mark.parametrize("name", CASES)
def test_numpys_result(name, monkeypatch):
    for package in ("torch", "pandas"):
        if f"import {package}" in inspect.getsource(CASES[name]):
            pytest.importorskip(package)
    want = CASES[name](np)
    for size in (100_000, 16384, 0):  # the default, and one that the larger faults are above
        monkeypatch.setenv("FUSE_MIN_KERNEL_SIZE", str(size))
        monkeypatch.setenv("FUSE_DEVICE", "cpu")
        with fuse.options(min_kernel_size=size):
            if name in MAY_REFUSE and not name.startswith("fused_"):
                with pytest.raises(TypeError, match=r"gradient|differentiate"):
                    CASES[name](fuse)
            elif name == "fused_function_shuffles_rows":
                with pytest.raises(UserWarning, match="you are shuffling"):
                    CASES[name](fuse)
            else:
                assert_alike(CASES[name](fuse), want)
