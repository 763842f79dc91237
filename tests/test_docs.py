"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import numpy as np
import pytest

import fuse

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_A_GPU = {"prelude.md"}  # test_raw_kernel.py runs these


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.cpu
@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.name not in NEEDS_A_GPU], ids=lambda p: p.name
)
def test_examples_run(page):
    text = "\n".join(examples(page))
    for word, package in {"dask": "dask", ".plot()": "matplotlib", "sm_90": "cuda"}.items():
        if word in text:
            pytest.importorskip(package)
    with fuse.options(min_kernel_size=100_000):
        exec(compile(text, page.name, "exec"), {"np": np, "fuse": fuse})


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
