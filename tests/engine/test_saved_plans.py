"""A script's second run takes its plans from the disk cache."""

import json
from collections import OrderedDict

import pytest
from checks import run_python
from programs import Program

from fuse.engine import program, saved_plans

SCRIPT = """
import json, os, sys
import fuse, numpy

def run(np):
    n = int(os.environ["SIDE"])
    u = np.asarray(numpy.random.default_rng(0).integers(0, 9, (n, n)).astype(float))
    v = np.zeros_like(u)
    v[1:-1] = np.roll(u, int(os.environ["SHIFT"]), 1)[2:] - u[:-2]
    return [numpy.asarray(each) for each in (v * 2, (v / 4).max(axis=0) + u)]

got = run(fuse)
planned = "fuse.compiler.planner" in sys.modules
right = all(map(numpy.array_equal, got, run(numpy)))
print(json.dumps([right, planned, fuse.stats().launches > 0]))
"""


@pytest.mark.cpu
def test_only_the_same_graphs_are_not_planned_again(tmp_path):
    def is_planned(side, shift):
        sizes = {"SIDE": str(side), "SHIFT": str(shift)}
        said = run_python(SCRIPT, FUSE_CACHE_DIR=str(tmp_path), FUSE_WAIT_FOR_COMPILER="1", **sizes)
        right, planned, launched = json.loads(said)
        assert right and launched
        return planned

    runs = [(500, 1), (500, 1), (500, 2), (501, 1), (500, 1)]
    assert [is_planned(*run) for run in runs] == [True, False, True, True, False]
    for entry in tmp_path.iterdir():
        if b"saved_plans" in (contents := entry.read_bytes()):
            entry.write_bytes(contents[:-9])
    assert is_planned(500, 1)


@pytest.mark.parametrize("seed", range(4))
def test_a_saved_plan_runs_as_it_did(seed, monkeypatch):
    def through_bytes(terms, roots, target, on_cpu):
        plans.append(plan := plan_for(terms, roots, target, on_cpu))
        return saved_plans.loaded(saved_plans.dumped(plan, terms), terms)

    plans, plan_for = [], saved_plans.plan_for
    monkeypatch.setattr(saved_plans, "plan_for", through_bytes)
    monkeypatch.setattr(program, "_families", OrderedDict())  # or earlier programs would serve
    monkeypatch.setattr(program, "_weight", 0)
    Program(seed).run()
    assert plans
