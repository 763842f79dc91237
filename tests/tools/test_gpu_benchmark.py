"""The hardware benchmark's verdicts, and its peers' side of each row, as far as a CPU can tell."""

import json

import gpu
import gpu_engines
import gpu_programs
import hardware_needs
import numpy as np
import pytest
from gpu_case import leaves
from gpu_suites import CASES, FAMILIES, PRODUCTS
from gpu_targets import TARGETS, judge

pytestmark = pytest.mark.cpu


def timed(seconds):
    times = {"call_seconds": seconds, "kernel_seconds": seconds}
    return times | {"agrees": True, "bytes": 1, "copy_speed": 1}


def results(change=lambda rows: None):
    """A run in which fuse takes 1 s and its peers 3 s, after `change`."""
    rows = {
        name: {"fuse": timed(1)} | {peer: timed(3) for peer in case.peers}
        for name, case in CASES.items()
    }
    change(rows)
    return {"rows": rows, "targets": [judge(t, rows) for t in TARGETS], "simulated": False}


def verdicts(change):
    found = results(change)
    return [target["met"] for target in found["targets"][:5]], gpu.exit_status(found)


def test_a_target_is_met_only_against_all_of_its_peers():
    assert verdicts(lambda rows: None) == ([True] * 5, 0)
    for failure in ({"error": "it crashed"}, timed(3) | {"agrees": False}):
        found = verdicts(lambda rows, f=failure: rows["softmax"].update({"torch.compile": f}))
        assert found == ([True, None, True, True, True], 2)
    assert verdicts(lambda rows: rows["md"].pop("cupy")) == ([True, True, True, None, None], 2)


def test_a_miss_or_an_error_fails_the_run():
    def slower(rows):
        rows["softmax"]["cupy.fuse"], rows["md"]["cupy"] = timed(0.9), timed(0.8)
        del rows["triad"]["cupy"]

    def level(rows):
        for name in gpu_programs.PROGRAMS:
            rows[name]["cupy"] = timed(1.9)

    assert verdicts(slower) == ([True, False, True, True, False], 1)
    assert verdicts(level) == ([True, True, True, False, True], 1)
    assert verdicts(lambda rows: rows["matmul"]["fuse"].update(error="no")) == ([True] * 5, 1)


def test_the_bfloat16_product_is_held_to_pytorchs_speed():
    for seconds, status in [(0.91, 0), (0.89, 1)]:
        faster = verdicts(lambda rows, s=seconds: rows["bfloat16_matmul"].update(torch=timed(s)))
        assert faster[1] == status


def test_each_fact_is_saved_as_it_comes_and_engines_must_agree(tmp_path):
    kept = gpu.Results({}, path := tmp_path / "results.json")
    kept.add("md", "fuse", {"agrees": True, "norms": [1.0, 2.0]})
    assert json.loads(path.read_text())["rows"]["md"]["fuse"]["agrees"]
    kept.add("md", "cupy", {"agrees": True, "norms": [1.0, 2.5]})
    assert "differ" in json.loads(path.read_text())["rows"]["md"]["fuse"]["error"]


def test_missing_and_old_requirements_are_named():
    lacks = hardware_needs.lacks_of(["numpy>=2.1", "ml_dtypes>=99.1", "no-such-package"])
    assert ["must be 99.1 or later" in lacks[0].what, lacks[1].cure, len(lacks)] == [
        *(True, "pip install 'no-such-package'", 2)
    ]


@pytest.mark.parametrize("name", [n for n in PRODUCTS | FAMILIES if "torch" in CASES[n].peers])
def test_pytorch_computes_what_numpy_does(name):
    torch, case = pytest.importorskip("torch"), CASES[name]
    inputs = case.make(np.random.default_rng(0), 1e-3)
    tensors = gpu_engines.placed(lambda a: gpu_engines.to_torch(torch, a), inputs)
    got = [gpu_engines.from_torch(torch, t) for t in leaves(case.form("torch")(torch, *tensors))]
    want = list(map(np.asarray, leaves(case.form("numpy")(np, *inputs))))
    assert len(got) == len(want) and all(map(case.agrees, got, want))


@pytest.mark.parametrize("program", [gpu_programs.gray_scott, gpu_programs.mlp, gpu_programs.image])
def test_cupys_namespace_and_kept_draws_change_no_result(program):
    namespace, want = gpu_programs.CupyNamespace(np), leaves(program(np, 0.002))
    for _ in range(2):
        assert all(map(np.array_equal, leaves(program(namespace, 0.002)), want))
