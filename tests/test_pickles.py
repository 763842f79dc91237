"""What a release pickled opens, and what is pickled today names only paths that will stay."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fuse

# Written by commit b22f745, in format 1.
RELEASED = sorted((Path(__file__).parent / "support" / "released").glob("*.pickle"))
STABLE = {"fuse", "fuse.pickling", "fuse.random", "fuse.special", "fuse.linalg"}


def check(stored):
    a = np.arange(12.0).reshape(3, 4)
    x = fuse.asarray(a)
    philox = fuse.random.philox(5)
    philox.random(7)
    pairs = {
        "array": (stored["array"], a * 2),
        "view": (stored["view"], a.T[::2]),
        "scalar": (stored["scalar"], 66),
        "bfloat16": (stored["bfloat16"].astype(float), a),
        "philox": (stored["philox"].random(3), philox.random(3)),
        "default_rng": (stored["default_rng"].random(3), np.random.default_rng(3).random(8)[5:]),
        "random_state": (stored["random_state"].rand(3), np.random.RandomState(2).rand(3)),
        "lambdified": (stored["lambdified"](x), a**2 + 1),
        "defined_op": (stored["defined_op"](x), a * 2),
        "ufunc": (stored["ufunc"](x), np.log1p(a)),
        "function": (stored["function"](x), 66),
        "fallback": (stored["fallback"](x), 5.5),
        "special": (stored["special"](x), 1 / (1 + np.exp(-a))),
    }
    for name, (got, want) in pairs.items():
        assert_allclose(np.asarray(got), np.asarray(want), rtol=1e-12, err_msg=name)
    assert callable(stored["raw_kernel"])


@pytest.fixture
def released():
    return {path.stem: pickle.loads(path.read_bytes()) for path in RELEASED}


def test_released_pickles_open(released):
    check(released)


def test_new_pickles_name_only_stable_modules(released):
    again = {name: pickle.dumps(value, 2) for name, value in released.items()}
    named = [
        arg
        for data in again.values()
        for op, arg, _ in pickletools.genops(data)
        if op.name == "GLOBAL"
    ]
    modules = {name.split()[0] for name in named}
    assert {module for module in modules if module.startswith("fuse")} <= STABLE
    check({name: pickle.loads(data) for name, data in again.items()})


def test_public_functions_pickle_by_their_public_names():
    for name in ["CompileError", "evaluate", "explain", "grad", "options", "stats", "sum", "where"]:
        data = pickle.dumps(getattr(fuse, name), 2)
        assert f"cfuse\n{name}\n".encode() in data and pickle.loads(data) is getattr(fuse, name)
