import math
import re
import subprocess
import sys

import numpy as np
import pytest
from fuse_backends.common.cache import cache_info, cached

import fuse
from fuse.__main__ import main
from fuse.base.backend import load_backend
from fuse.base.errors import MissingCompilerError
from fuse.base.placement import get_device
from fuse.tools import demo


def test_info_names_each_device_or_what_is_missing(capsys, monkeypatch):
    def missing():
        raise MissingCompilerError("no compiler: install one")

    monkeypatch.setattr(load_backend("rocm"), "compiler_version", missing)
    assert main(["info"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    for name in fuse.devices():
        assert f"device {name}: {get_device(name).description}" in text
    for kind in ("cuda", "rocm"):
        assert (f"{kind} device missing: " in text) == (f"{kind}:0" not in fuse.devices())
    assert "compiler missing: no compiler: install one" in text


def test_cache_info_and_clear(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("FUSE_CACHE_DIR", str(tmp_path))
    cached(["entry"], lambda: bytes(1968), count=False)
    (tmp_path / "mine.txt").write_text("kept")
    assert main(["cache", "info"]) == 0
    assert capsys.readouterr().out.split()[2:] == [
        str(tmp_path),
        "contents",
        "1",
        "file,",
        "2",
        "kB",
    ]
    assert main(["cache", "clear"]) == 0
    assert "Removed 1 file" in capsys.readouterr().out
    assert cache_info() == (0, 0) and (tmp_path / "mine.txt").exists()


def test_demo(capsys, device):
    assert main(["demo", "--size", "2e3"]) == 0
    text = capsys.readouterr().out
    assert "2,000 call options" in text and "become 1 kernel:" in text
    assert int(re.search(r"Its (\d+) operations", text)[1]) > 50  # the whole formula
    assert text.count("fused_kernel") == 1 and "\x1b" not in text
    assert float(re.search(r"largest difference .* is (\S+)\.", text)[1]) < 1e-11
    assert f"Timings on {get_device(device).name}: {get_device(device).description}" in text
    rows = re.findall(r"^ +(\w+)[a-z ,]* [\d.,]+ [mµ]?s ", text, re.M)
    assert rows == ["fused", "forced", "unfused", "NumPy"]


def test_the_demo_prices_options():
    def cdf(x):
        return 0.5 * math.erfc(-x / math.sqrt(2))

    # At the money, for a year, with a volatility of 0.2, d1 is 0.25 and d2 is 0.05.
    price = demo.black_scholes(*np.array([100, 100, 1, 0.2]))
    assert price == pytest.approx(100 * cdf(0.25) - 100 * math.exp(-0.03) * cdf(0.05), abs=2e-5)


@pytest.mark.parametrize("size", ["0", "-5", "1.5", "many", "nan", "inf"])
def test_a_bad_size_is_refused(capsys, size):
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "--size", size])
    assert "whole number" in capsys.readouterr().err


def test_an_unusable_device_gives_a_message_and_no_traceback():
    command = [sys.executable, "-m", "fuse", "demo", "--device", "tpu"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("error: unknown device 'tpu'")
