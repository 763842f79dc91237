import json
from textwrap import dedent

import pytest
from checks import run_python

pytestmark = pytest.mark.cpu
pytest.importorskip("IPython")


def session(*cells):
    """What a new IPython prints for each cell."""
    code = f"""
import contextlib, io, json
from IPython.core.interactiveshell import InteractiveShell
shell, outputs = InteractiveShell.instance(colors="nocolor"), []
for cell in {[dedent(cell).strip() for cell in cells]!r}:
    with contextlib.redirect_stdout(text := io.StringIO()), contextlib.redirect_stderr(text):
        shell.run_cell(cell)
    outputs.append(text.getvalue())
print(json.dumps(outputs))
"""
    return json.loads(run_python(code, FUSE_DEVICE="cpu"))


def test_loading_profiling_and_unloading():
    _, loaded, name, profiled, kept, misused, _, after = session(
        "import numpy as np",
        "%load_ext fuse",
        "import numpy as np\nprint(np.__name__)",
        """
        %%fuse.profile p
        x = np.arange(5.0)
        np.median(x)
        """,
        "print([f.name for f in p.fallbacks], repr(x))",
        "%%fuse.profile a b\n1",
        "%unload_ext fuse",
        "import numpy as np\nprint(np.__name__)",
    )
    assert "run its import again" in loaded and (name, after) == ("fuse.numpy\n", "numpy\n")
    assert "line 2 of a cell" in profiled and "np.median(x)" in profiled
    assert "np.float64(2.0)" in profiled
    assert kept == "['median'] array([0., 1., 2., 3., 4.])\n" and "variable's name" in misused


def test_comparing_a_cell_changes_the_variables_once():
    _, _, agreed, state, differed = session(
        "%load_ext fuse",
        """
        import numpy as np, sys
        from numpy import sqrt
        class State:
            u = None
        state, rng, calls, stream = State(), np.random.default_rng(0), [], sys.stdout
        state.u = x = np.ones(4)
        def step():
            state.u += sqrt(np.full(4, 4.0))
            calls.append(np.__name__)
        """,
        """
        %%fuse.compare
        step()
        y = x + rng.random(4) + np.random.rand()
        print(y.sum())
        """,
        "print(x, calls, np.__name__)",
        "%%fuse.compare\nz = np.ones(len(np.__name__))",
    )
    assert "variables are identical" in agreed and "output is identical" in agreed
    assert "used fuse arrays" not in agreed
    assert state == "[3. 3. 3. 3.] ['fuse.numpy'] fuse.numpy\n"
    assert "THESE DIFFER: z." in differed
