import json
import threading
import time

import numpy as np
import pytest
from checks import assert_same, counted, run_python

import fuse
from fuse.engine import program
from fuse.frontend import fallback

X = np.linspace(1, 2, 1000)


def test_kernels_are_listed_with_calls_and_bytes():
    x = fuse.asarray(X)
    with counted() as moved, fuse.profile() as profile:
        for scale in (2.0, 3.0, 4.0):
            y = fuse.sqrt(x * scale) * x
            fuse.evaluate(y)
        fuse.evaluate(x[1:] - x[:-1])
        unread = x + 1
    fuse.evaluate(unread)
    assert_same(y, np.sqrt(X * 4.0) * X)
    found = {k.name.rpartition("_")[0]: (k.calls, k.bytes_moved) for k in profile.kernels}
    assert found == {"multiply_sqrt": (3, 48000), "subtract": (1, 8000 + 7992)}
    assert sum(k.compiles for k in profile.kernels) == moved.compiles
    (kernel,) = fuse.explain(y).kernels
    assert kernel.source in [k.source for k in profile.kernels]
    for text in (str(profile), profile._repr_html_()):
        assert "4 calls of 2 kernels" in text and kernel.name in text
    assert x._device.description in str(profile)


@pytest.mark.cpu
def test_compiles_disk_hits_and_memory_hits(tmp_path):
    code = """
import fuse
with fuse.options(device="cpu", min_kernel_size=0), fuse.profile() as p:
    for n in range(3):
        fuse.evaluate(fuse.ones(100) * n)
(k,) = p.kernels
print([k.compiles, k.disk_hits, k.memory_hits, int(k.compile_seconds > 0), int(k.seconds > 0)])
"""
    runs = [json.loads(run_python(code, FUSE_CACHE_DIR=str(tmp_path))) for _ in range(2)]
    assert runs == [[1, 0, 2, 1, 1], [0, 1, 2, 1, 1]]


@pytest.mark.cpu
def test_fallbacks_and_small_expressions():
    def odd(a):
        return a[::-1].copy()

    odd.__name__ = "<odd>"
    with fuse.options(min_kernel_size=2000):
        x = fuse.asarray(X)
        with fuse.profile() as profile:
            fallback.fallback(odd, x + 1)
            fallback.fallback(odd, x)
    assert [(f.name, f.calls) for f in profile.fallbacks] == [("<odd>", 2)]
    assert (profile.kernels, profile.small.calls) == ([], 1)
    assert "&lt;odd&gt;" in profile._repr_html_() and "No kernel ran" in str(profile)


def test_profiles_nest_and_leave_nothing_behind_after_an_error():
    x = fuse.asarray(X)
    before = None, dict(vars(fuse.Array)), fuse.evaluate
    with pytest.raises(KeyError), fuse.profile() as outer:
        fuse.evaluate(x + 1)
        with fuse.profile() as inner:
            fuse.evaluate(x + 2)
        fuse.evaluate(x + 3)
        raise KeyError
    assert (outer.kernels[0].calls, inner.kernels[0].calls) == (3, 1)
    assert (program.profiler, dict(vars(fuse.Array)), fuse.evaluate) == before


def line_with(profile, text):
    with open(__file__, encoding="utf-8") as file:
        rows = file.read().splitlines()
    (line,) = (
        line for line in profile.lines if line.file == __file__ and text in rows[line.number - 1]
    )
    return line


@pytest.mark.cpu
def test_every_part_is_counted_once_and_on_its_line():
    large = np.linspace(0, 1, 4000)
    with fuse.options(min_kernel_size=2000, wait_for_compiler=True), fuse.profile() as profile:
        x = fuse.asarray(large)
        small = fuse.ones(3)
        for _ in range(5):
            small = small * 2  # <small>
        y = fuse.exp(x) * x
        fuse.evaluate(y)
        fuse.median(y)
        time.sleep(0.05)
    assert sum(profile.parts.values()) == pytest.approx(profile.seconds, rel=0.05)
    by_line = sum(line.seconds for line in profile.lines) + profile.parts["profiling"]
    assert by_line == pytest.approx(sum(profile.parts.values()))
    for text, part, calls in [
        ("asarray(large)", "transfers", 1),
        ("small * 2", "at once", 5),
        ("exp(x) * x", "overhead", 2),
        ("evaluate(y)", "kernels", 1),
        ("median(y)", "fallbacks", 1),
        ("sleep(0.05)", "the rest", 0),
    ]:
        line = line_with(profile, text)
        assert part in line.parts and line.calls == calls, text
    assert "kernels" not in line_with(profile, "exp(x) * x").parts
    assert "&lt;small&gt;" in profile._repr_html_() and profile.advice in str(profile)


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ("fallbacks", "in `median`"),
        ("overhead", "fewer, larger operations"),
        ("kernels", "float32"),
        ("the rest", "fuse cannot speed that up"),
    ],
)
def test_the_advice_is_about_the_largest_part_and_its_line(part, words):
    with fuse.profile() as profile:
        fuse.median(fuse.asarray(X) + 1)
    line = line_with(profile, "median(fuse")
    profile.parts[part] = line.parts[part] = 1000.0
    assert words in profile.advice and f"test_profiling.py:{line.number}" in profile.advice


def test_other_threads_are_kept_apart():
    x = fuse.asarray(X)
    with fuse.profile() as profile:
        thread = threading.Thread(target=lambda: fuse.evaluate(x * 3))
        thread.start()
        thread.join()
    assert profile.kernels[0].calls == 1 and "other threads" in str(profile)
    assert profile.other_threads["overhead"] > 0 == profile.parts["overhead"]


def test_a_gpu_is_not_waited_for_between_launches(device, monkeypatch):
    if device == "cpu":
        pytest.skip("needs a GPU")
    x = fuse.asarray(X)
    fuse.evaluate(x + 1)
    driver, names = x._device.driver, []
    call = driver.call
    monkeypatch.setattr(driver, "call", lambda name, *args: names.append(name) or call(name, *args))
    with fuse.profile() as profile:
        for _ in range(5):
            fuse.evaluate(x + 1)
        assert not [name for name in names if name.startswith("wait")]
    assert profile.kernels[0].calls == 5
    assert names.count("create_event") == names.count("destroy_event") == 11


def test_the_trace_has_each_launch_inside_the_block(tmp_path):
    x = fuse.asarray(X)
    with fuse.profile() as profile:
        for _ in range(3):
            fuse.evaluate(x * x)
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    block, *spans = (event for event in events if event["ph"] == "X")
    runs = [s for s in spans if (s["cat"], s["name"]) == ("kernels", profile.kernels[0].name)]
    assert block["name"] == "the block" and len(runs) == 3
    assert all(run["args"]["line"].endswith("fuse.evaluate(x * x)") for run in runs)
    assert all(0 <= s["ts"] <= block["dur"] for s in spans if s["tid"] == block["tid"])
