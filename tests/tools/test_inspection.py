import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from checks import assert_same, counted
from toolchain import missing

import fuse
from fuse.base.errors import MissingCompilerError
from fuse.tools import highlight, inspection

SVG = "{http://www.w3.org/2000/svg}"


def ramp(*shape, dtype=np.float32):
    return fuse.asarray(np.linspace(0, 1, np.prod(shape), dtype=dtype).reshape(shape))


def boxes(plan):
    """The label, and the left, top, width and height, of each box in a plan's picture."""
    groups = ElementTree.fromstring(plan.graph.svg).iter(f"{SVG}g")
    sides = ("x", "y", "width", "height")
    return [
        (g.find(f"{SVG}text").text, *(float(g.find(f"{SVG}rect").get(side)) for side in sides))
        for g in groups
    ]


def test_explaining_runs_and_compiles_nothing_and_ignores_min_kernel_size():
    x = ramp(10)
    with fuse.options(min_kernel_size=2**40), counted() as moved:
        y = fuse.tanh(2 * x + 1) * x
        plan = fuse.explain(y)
        text, html = str(plan), plan._repr_html_()
    assert (moved.launches, moved.compiles, moved.disk_hits) == (0, 0, 0)
    assert "1 kernel for 4 operations" in text
    assert re.search(r"computes +2 x multiply, add, tanh", text)
    assert re.search(r"launch +\S+: routine=", text)
    assert "<svg" in html and "fused_kernel" in html
    assert plan.kernels[0].source == fuse.source(y)


def test_an_evaluated_array_shows_the_plan_that_made_it():
    y = ramp(10) * 3 + 1
    before = fuse.explain(y)
    assert_same(y, np.linspace(0, 1, 10, dtype=np.float32) * 3 + 1)
    after = fuse.explain(y)
    assert str(after) == str(before)
    assert [label.count("c") for label, *_ in boxes(after)] == [0, 2, 0]  # no scalars are kept
    assert "3" in boxes(before)[1][0]


def test_an_input_has_no_kernel():
    plan = fuse.explain(ramp(4))
    assert (plan.kernels, plan.bytes_moved, plan.bytes_unfused) == ([], 0, 0)
    assert "No kernel" in str(plan) and "No kernel" in plan._repr_html_()
    assert boxes(plan) == []


def test_bytes_count_broadcast_and_overlapping_operands_once():
    x, row = ramp(100, 10), ramp(10)
    plan = fuse.explain(fuse.exp(x + row) * 2)
    assert plan.bytes_moved == 4000 + 40 + 4000
    assert plan.bytes_unfused == 8040 + 8000 + 8000
    flat = ramp(1000)
    assert fuse.explain(flat[1:] - flat[:-1]).bytes_moved == 4000 + 3996
    assert fuse.explain(flat[::2] * 2).bytes_moved == 2000 + 2000
    assert fuse.explain(x.sum(axis=1)).bytes_moved == 4000 + 400


def test_the_unfused_estimate_is_what_unfused_kernels_move():
    def program():
        x, n = ramp(40, 50), fuse.asarray(np.arange(50, dtype=np.int16))
        return fuse.sqrt(x * x + n).sum(axis=0) / 2

    with fuse.options(fusion=False):
        unfused = fuse.explain(program())
    assert len(unfused.kernels) == 5
    assert fuse.explain(program()).bytes_unfused == unfused.bytes_moved


def test_a_cut_has_its_reason_and_the_line_that_wrote_it():
    x = ramp(600, 40)
    for _ in range(2):  # one structure, from two lines
        first = x.sum(axis=0, keepdims=True)  # <b>one</b>
        plan = fuse.explain((x / first).max(axis=1))
        second = x.sum(axis=0, keepdims=True)  # two
        other = fuse.explain((x / second).max(axis=1))
        (cut,) = plan.cuts
        assert (cut.value, cut.kernel) == ("sum float32[1, 40]", 0)
        assert cut.line.startswith(__file__) and cut.line != other.cuts[0].line
        assert cut.reason in " ".join(str(plan).split())
        assert "# two" in str(other) and "# two" not in str(plan)
    assert "&lt;b&gt;one" in plan._repr_html_() and "<b>one" not in plan._repr_html_()


@pytest.mark.cpu
def test_a_graph_cut_while_recording_is_explained():
    y = ramp(8)
    for _ in range(70):
        y = fuse.sin(y)
    plan = fuse.explain(y)
    (cut,) = plan.cuts
    assert (len(plan.kernels), cut.kernel, cut.reason) == (1, None, inspection.GREW)
    assert "Already run" in str(plan) and "y = fuse.sin(y)" in str(plan)


def test_the_picture_groups_boxes_by_kernel():
    x = ramp(600, 40)
    plan = fuse.explain((x / x.sum(axis=0)).max(axis=1))
    bands = ElementTree.fromstring(plan.graph.svg).findall(f"{SVG}rect")
    spans = [(float(b.get("y")), float(b.get("y")) + float(b.get("height"))) for b in bands]
    grouped = [[b[0].split()[0] for b in boxes(plan) if top < b[2] < end] for top, end in spans]
    assert grouped == [["load", "sum", "store"], ["load", "load", "div", "max", "store"]]


def test_no_boxes_overlap_in_a_large_picture():
    rng = np.random.default_rng(0)
    values = [ramp(5) for _ in range(4)]
    with fuse.engine.policy.unbounded():
        for step in range(300):
            other = values[-rng.integers(2, min(len(values), 12))]
            values.append(values[-1] * other if step % 2 else values[-1] - other)
    plan = fuse.explain(values[-1])
    found = boxes(plan)
    assert len(found) > 300
    for (_, x1, y1, w1, h1), (_, x2, y2, w2, h2) in combinations(found, 2):
        assert x1 + w1 <= x2 or x2 + w2 <= x1 or y1 + h1 <= y2 or y2 + h2 <= y1
    width = float(ElementTree.fromstring(plan.graph.svg).get("width"))
    assert all(x >= 0 and x + w <= width < 700 for _, x, _, w, _ in found)


def test_a_long_plan_is_shown_in_part():
    y = ramp(5)
    with fuse.options(fusion=False):
        for _ in range(300):
            y = y + 1
    plan = fuse.explain(y)
    assert len(plan.kernels) == 300
    assert "276 more kernels" in str(plan) and "more kernels" in plan.graph.svg


def test_every_kind_of_node_is_shown():
    x, where = ramp(6, 40), fuse.asarray([3, 1, 2])
    results = [
        fuse.zeros(3),
        fuse.arange(5) // 3 < 1,
        x.T.copy(),
        x[where].cumsum(axis=1),
        x.argmax(axis=1),
        x.var(),
        fuse.where(x > 0.5, 1j, x).real.view(np.int32),
        where**where,
        fuse.concatenate([x, x]),
    ]
    for result in [*results, results]:
        plan = fuse.explain(result)
        stores = sum(label.startswith("store") for label, *_ in boxes(plan))
        assert stores == sum(len(kernel.step.outputs) for kernel in plan.kernels) > 0
        assert f"Kernel {len(plan.kernels)}," in str(plan)


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_registers_and_spills_need_no_gpu(target):
    x = ramp(64, 4096)
    plan = fuse.explain(fuse.exp(x).sum(axis=1), target=target)
    try:
        used = plan.kernels[0].resources(target)
    except MissingCompilerError as error:
        assert "missing" in str(plan)
        missing(error)
    assert 8 <= used.registers <= 255 and used.spill_bytes == 0 and used.shared_bytes > 0
    assert f"{used.registers} registers, 0 B spilled" in str(plan)


def test_spills_are_read_from_both_compilers():
    log = "24 bytes stack frame, 16 bytes spill stores, 20 bytes spill loads\nUsed 255 registers"
    assert inspection._ptxas_resources(log) == (255, 16, 0)
    notes = b".group_segment_fixed_size\xcd\x04\x00.vgpr_count\xcc\xc8.vgpr_spill_count\x03"
    assert inspection._amd_resources(notes) == (200, 12, 1024)


def test_bad_arguments():
    y = ramp(3) + 1
    with pytest.raises(ValueError, match="unknown target"):
        fuse.explain(y, target="sm_90 -DX")
    with pytest.raises(ValueError, match="only GPU compilers"):
        fuse.explain(y).kernels[0].resources("cpu")
    with pytest.raises(TypeError, match=r"fuse\.asarray"):
        fuse.explain(np.ones(3))


def test_highlighting_keeps_the_text():
    source = fuse.source(ramp(4, 50).sum(axis=1) / 3)
    assert re.sub("\x1b\\[\\d+m", "", highlight.as_ansi(source)) == source
    marked = ElementTree.fromstring(f"<pre>{highlight.as_html(source)}</pre>")
    assert "".join(marked.itertext()) == source
    assert {"load", "divide", "f32"} <= {span.text for span in marked}


def normalised(x):
    y = np.exp(x - x.max())
    middle = np.median(y)
    x[0] = 0
    return y / middle


@pytest.mark.cpu
@pytest.mark.parametrize(("limit", "path"), [(0, "compiled"), (1000, "at once")])
def test_a_function_shows_all_that_it_runs_in_order(limit, path):
    with fuse.options(min_kernel_size=limit):
        x = ramp(100) + 1
        plan, text = fuse.explain(normalised, x), fuse.source(normalised, x)
    steps = [(step.name.rsplit("_", 1)[0], step.path) for step in plan.steps]
    assert steps[:3] == [("max", path), ("subtract_exp", path), ("median", "fallback")]
    assert steps[-1] == ("divide", path) and len(steps) == 5
    assert x[0] == 1  # the function had a copy
    assert text.index(plan.kernels[1].source) < text.index("NumPy runs 'median'")
    assert "middle = np.median(y)" in str(plan) and "fallback" in plan._repr_html_()
    assert ("NumPy does the work" in str(plan)) == bool(limit)


@pytest.mark.cpu
def test_a_function_of_numpy_arrays_and_a_long_loop():
    def damped(x, steps):
        for _ in range(steps):
            x = x * 0.5
        return x

    with fuse.options(min_kernel_size=1000):
        assert fuse.source(damped, np.ones(5), 1) == fuse.source(fuse.asarray(np.ones(5)) * 0.5)
        plan = fuse.explain(damped, np.ones(5), 5000)
    assert plan.steps[-1].calls == 5000 - 256 and "NumPy: further" in str(plan)


@pytest.mark.cpu
def test_a_plan_says_which_path_and_why():
    def path(array):
        (kernel,) = fuse.explain(array).kernels
        assert f"{kernel.path}: {kernel.why}" in " ".join(str(fuse.explain(array)).split())
        return kernel.path

    pending = ramp(50) * 2
    assert path(pending) == "compiled"
    with fuse.options(min_kernel_size=100):
        assert path(ramp(50) * 2) == path((ramp(50) * 2).sum()) == "at once"
        assert path(pending) == "replayed through NumPy"
        assert path(fuse.cbrt(ramp(500)) * 2) in ("plain", "compiled")
