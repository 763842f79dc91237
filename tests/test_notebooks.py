import importlib.util
import json
import re
from pathlib import Path

import pytest
from toolchain import missing

FOLDER = Path(__file__).parents[1] / "notebooks"

# What each notebook must print when it works.
EXPECTED = {
    "1-tour": [
        "launches: 1\nagrees with NumPy: True",
        "[ 0.  2.  4.  6.  8. 10.]",
        "to a relative",
    ],
    "2-reading-a-kernel": ["fused    1 to launch", "unfused  5 to launch", "line 3 of a cell"],
    "3-fused-against-unfused": ["all agree with NumPy: True", "GB/s, on "],
    "4-formula-to-fit": ["1 kernel for", "12 calls of 1 kernel"],
    "5-speeding-up-a-simulation": ["piecewise", "the same fire as before: True", "vs NumPy"],
}


@pytest.fixture(scope="module")
def runner():
    for name in ("nbclient", "ipykernel", "matplotlib", "tqdm"):
        if not importlib.util.find_spec(name):
            missing(f"needs {name}")
    spec = importlib.util.spec_from_file_location("run_notebooks", FOLDER / "run.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.large
@pytest.mark.parametrize("name", EXPECTED)
def test_notebook_runs(runner, name, device):
    size = "1000000" if name[0] in "12" else "200000"  # NumPy would do a smaller first step
    notebook = runner.execute(FOLDER / f"{name}.ipynb", NOTEBOOK_SIZE=size, FUSE_DEVICE=device)
    outputs = runner.outputs(notebook)
    text = "\n".join(o.get("text") or o["data"].get("text/plain", "") for o in outputs)
    for expected in [f"running on {device}", *EXPECTED[name]]:
        assert expected in text
    assert "DISAGREE" not in text and "DIFFER" not in text
    assert (runner.chart(notebook) or b"").startswith(b"\x89PNG") == name.startswith("3")
    if name.startswith("4"):
        fitted = re.findall(r"([\d.]+) ± ([\d.]+) +\(true: ([\d.]+)", text)
        assert len(fitted) == 4
        assert all(abs(float(got) - float(true)) < 4 * float(error) for got, error, true in fitted)
        assert re.search(r"fuse.grad (.*)\nSymPy     \1", text)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_committed_notebook_is_small_and_reads_unexecuted(path):
    text = path.read_text(encoding="utf-8")
    cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    assert path.stem in EXPECTED
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert len(text) < 300_000
    assert not re.search(r"[\s\"'(]/(home|Users|root|tmp|var|opt|work)/", text)
