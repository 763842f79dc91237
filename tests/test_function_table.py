import re

import numpy as np
import pytest
from function_table import FALLBACK, PAGE, table


@pytest.mark.cpu
def test_the_page_is_current():
    """If not, run `python tests/support/function_table.py`."""
    sections = (section.partition("\n") for section in PAGE.read_text().split("\n## ")[1:])
    written = {name: kind for kind, _, text in sections for name in re.findall("`(.+?)`", text)}
    seen = table()
    # Each release of NumPy adds and drops a few functions. Those that the page lacks fall back.
    assert {seen[name] for name in seen.keys() - written.keys()} <= {FALLBACK}
    assert [name for name in written.keys() - seen.keys() if hasattr(np, name)] == []
    assert {name: kind for name, kind in seen.items() if written.get(name, kind) != kind} == {}
