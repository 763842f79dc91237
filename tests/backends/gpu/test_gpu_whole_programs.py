"""Whole programs wait for a GPU only where their own text reads a value, or selects by one."""

import linecache
import runpy
from pathlib import Path

import numpy as np
import pytest
from checks import assert_same
from time_programs import agree, leaves

import fuse

ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def needs_a_gpu(device):
    if device == "cpu":
        pytest.skip("needs --device cuda or --device rocm")


def assert_waits(profile, asked):
    """`asked` has a piece of each line that may wait, and how often it does."""
    found = {}
    for line in profile.lines:
        assert line.downloads == line.waits
        if line.waits:
            text = linecache.getline(line.file, line.number).strip()
            found[next((piece for piece in asked if piece in text), text)] = line.waits
    assert found == asked


@pytest.mark.parametrize(
    ("name", "sizes", "asked"),
    [
        # NumPy's scalar types give NumPy's arrays.
        ("gray_scott", {"n": 16, "steps": 102}, {"np.uint8(": 2}),
        ("shallow_water", {"n": 16, "t_end": 0.1}, {"while t <": 7, "min(": 7}),  # its steps
        ("md", {"m": 3, "steps": 5}, {"np.where(": 2, "i[near]": 6}),
        ("mlp", {"epochs": 2, "batch": 4, "n": 12}, {"float(total)": 2}),
    ],
)
def test_a_numpy_program(name, sizes, asked):
    run = runpy.run_path(str(ROOT / f"benchmarks/programs/{name}.py"))["run"]
    with fuse.profile() as profile:
        results = run(fuse, **sizes)
    assert_waits(profile, asked)
    assert agree(leaves(results), leaves(run(np, **sizes)))


def test_the_training_example():
    train = runpy.run_path(str(ROOT / "docs/train_network.py"))["train"]
    names, seen = train.__globals__, []
    draw, scores = names["draw"], names["scores"]
    names |= {"STEPS": 3, "draw": lambda rng, count: draw(rng, 4)}
    names["scores"] = lambda *args: seen.append(scores(*args)) or seen[-1]
    with fuse.profile() as profile:
        accuracy = train()
    assert_waits(profile, {"return float(": 1})
    on_gpu = seen[-1]
    with fuse.options(device="cpu", min_kernel_size=100_000):  # where NumPy does the work
        assert train() == accuracy
    assert_same(on_gpu, np.asarray(seen[-1]), rtol=1e-3, atol=1e-4)
