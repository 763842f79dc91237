"""The package works outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from checks import run_python

ROOT = Path(__file__).parent.parent


@pytest.mark.cpu
def test_a_wheel_runs_beside_a_users_own_backends_module(tmp_path):
    pytest.importorskip("build")
    source, work = tmp_path / "source", tmp_path / "work"
    for name in ("fuse", "backends", "prelude"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    # Modules that are compiled already go where setuptools looks, which saves a minute or two.
    built = source / f"build/lib.{sysconfig.get_platform()}-{sys.implementation.cache_tag}"
    for name, package in (("fuse", "fuse"), ("backends", "fuse_backends")):
        for module in (ROOT / name).rglob("*.so"):
            place = built / package / module.relative_to(ROOT / name)
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(module, place)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    work.mkdir()
    for name in ("backends", "prelude"):
        (work / f"{name}.py").write_text("raise ImportError('this one is the user\\'s')")
    code = """
import fuse, fuse_backends, fuse_prelude
print({module.__file__.split("/")[-3] for module in (fuse, fuse_backends, fuse_prelude)})
print(str(fuse.arange(3) * 2), fuse.stats().launches)
"""
    settings = {"PYTHONPATH": str(tmp_path / "site"), "FUSE_MIN_KERNEL_SIZE": "0"}
    assert run_python(code, work, FUSE_DEVICE="cpu", **settings) == "{'site'}\n[0 2 4] 1"
