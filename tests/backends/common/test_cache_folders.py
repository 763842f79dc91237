"""Real kernels, with the cache on real mounts that are noexec, read-only or full."""

import os
import shutil
import subprocess
import sys

import pytest
from checks import run_python

pytestmark = pytest.mark.cpu

OLD = "import fuse; x = fuse.arange(10**6); print(int((x % 7).sum()))"
BOTH = f"{OLD}; print(int((x * 4).max()), fuse.stats().compiles, fuse.stats().disk_hits)"
SPOIL = {
    "noexec": "mount -o remount,noexec .",
    "read-only": "mount -o remount,ro .",
    "full": "! cat /dev/zero > filler 2> /dev/null",
    "full, with TMPDIR": "head -c 8000 /dev/zero > last; ! cat /dev/zero > filler 2>&-; rm last",
}
UNSHARE = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture(scope="module")
def warm_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warm")
    mount = [*UNSHARE, "mount", "-t", "tmpfs", "tmpfs", folder]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs a mount namespace of its own")
    run_python(OLD, FUSE_CACHE_DIR=str(folder), FUSE_DEVICE="cpu")
    return folder


@pytest.mark.parametrize("kind", SPOIL)
def test_old_and_new_kernels_run_with_at_most_one_warning(warm_cache, tmp_path, kind):
    script = f"""
        mount -t tmpfs -o size=16m,mode=700 tmpfs "$FUSE_CACHE_DIR"
        cd "$FUSE_CACHE_DIR"
        cp -p "$1"/* .
        {SPOIL[kind]}
        exec "$2" -W always -c "$3"
    """
    settings = {"FUSE_CACHE_DIR": str(tmp_path), "FUSE_DEVICE": "cpu"}
    if kind != "full":
        settings["TMPDIR"] = str(tmp_path)
    command = [*UNSHARE, "sh", "-ec", script, "sh", warm_cache, sys.executable, BOTH]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    compiles = "0" if "TMPDIR" in kind else "1"  # with no room to compile in, NumPy answers
    assert done.stdout.split() == ["2999997", "3999996", compiles, "1"], done.stderr
    assert done.stderr.count("RuntimeWarning") == (kind != "noexec")
