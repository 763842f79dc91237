"""`python -m fuse run`, against `python` itself."""

import json
import os
import subprocess
import sys
from textwrap import dedent

import pytest

pytestmark = pytest.mark.cpu


@pytest.fixture
def python(tmp_path):
    def run(*args, files=None, stdin="", **environment):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(dedent(text))
        environment = os.environ | {"FUSE_DEVICE": "cpu"} | environment
        command = [sys.executable, *args]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, input=stdin, capture_output=True, text=True
        )
        return done.returncode, done.stdout, done.stderr

    return run


RUN = "-m", "fuse", "run"


def test_the_users_imports_are_redirected_and_a_librarys_are_not(python, tmp_path):
    files = {
        "app/main.py": """
            from numpy import *
            import numpy, numpy as np, numpy.linalg, numpy.random as random
            from numpy import fft, zeros
            from numpy.lib.stride_tricks import sliding_window_view
            from numpy.polynomial import polynomial
            from numpy.typing import NDArray
            from numpy._core import multiarray
            import own.part, installed, fuse
            made = [
                numpy.ones(2), np.ones(2), numpy.linalg.inv([[1.0]]), random.rand(2), fft.fft([1]),
                zeros(2), sliding_window_view(zeros(3), 2), polynomial.polyadd([1], [2]),
                cumsum([1]), own.part.late(), installed.numpy.ones(2), installed.numpy.sort(ones(2)),
            ]
            print([type(each) is fuse.Array for each in made], multiarray.__name__)
        """,
        "app/own/__init__.py": "",
        "app/own/part.py": "def late():\n    import numpy\n    return numpy.ones(2)",
        "target/installed.py": "import numpy",
        "target/installed-1.dist-info/RECORD": "installed.py,,",
    }
    path = os.pathsep.join([str(tmp_path / "target"), os.environ.get("PYTHONPATH", "")])
    got = python(*RUN, "app/main.py", files=files, PYTHONPATH=path)
    assert got == (0, f"{[True] * 10 + [False] * 2} numpy._core.multiarray\n", "")


SCRIPT = """
    import atexit, pickle, sys
    import numpy as np

    class Point:
        pass

    atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Point())))))
    print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
    print(sorted(globals()), type(__builtins__), {"x": np.arange(3.0), "s": np.ones(2).sum()})
    sys.exit(3)
"""


@pytest.mark.parametrize("program", [["app/__main__.py"], ["app"], ["-m", "app"]])
def test_a_program_sees_what_it_would_under_python(python, program):
    args = [*program, "--profile", "-h", "--", "-m", "a b"]
    want = python(*args, files={"app/__main__.py": SCRIPT})
    assert want[0] == 3 and python(*RUN, *args) == want


@pytest.mark.parametrize(
    "text",
    [
        "import numpy as np\ntry:\n  np.ones(2) + np.ones(3)\nexcept ValueError:\n  import broken",
        "x = (",
        "raise KeyboardInterrupt",
        "raise SystemExit('why')",
    ],
)
def test_failures_are_reported_as_python_reports_them(python, text):
    want = python("main.py", files={"main.py": text, "broken.py": "import numpy.missing"})
    assert want[0] and python(*RUN, "main.py") == want


@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
def test_workers_are_redirected_too(python, method):
    text = """
        import multiprocessing, sys
        import numpy as np

        def work(x):
            return np.__name__, np.cumsum(x)

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.map(work, [np.arange(3)]))
    """
    status, output, _ = python(*RUN, "main.py", method, files={"main.py": text})
    assert (status, output) == (0, "[('fuse.numpy', array([0, 1, 3]))]\n")


def test_files_open_without_fuse(python):
    text = """
        import pickle, numpy as np
        x = np.arange(20000.0) * 2
        np.save("x.npy", x)
        np.save("state.npy", {"x": x})
        with open("x.pickle", "wb") as file:
            pickle.dump([x], file)
    """
    assert python(*RUN, "main.py", files={"main.py": text})[0] == 0
    text = """
        import pickle, sys, numpy as np
        state, (x,) = np.load("state.npy", allow_pickle=True).item(), pickle.load(open("x.pickle", "rb"))
        print(np.load("x.npy")[-1], state["x"][-1], x[-1], "fuse" in sys.modules)
    """
    assert python("read.py", files={"read.py": text})[1] == "39998.0 39998.0 39998.0 False\n"


def test_profile_and_trace(python, tmp_path):
    text = "import os, numpy as np\nos.chdir('..')\nprint(np.median(np.arange(5)))\nexit(4)"
    status, output, report = python(
        *RUN, "--profile", "--trace", "t.json", "main.py", files={"main.py": text}
    )
    assert (status, output) == (4, "2.0\n") and "main.py:3" in report and "fallbacks" in report
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]


def test_compare(python):
    text = (
        "import sys, numpy as np\nprint(np.loadtxt(sys.stdin).sum(), sys.argv[1:] and np.__name__)"
    )
    status, output, report = python(*RUN, "--compare", "m.py", files={"m.py": text}, stdin="1 2")
    assert (status, output) == (0, "3.0 []\n") and "identical" in report and "vs NumPy" in report
    status, _, report = python(*RUN, "--compare", "-m", "m", "name", stdin="1 2")
    assert status == 1 and "DIFFERS, first at line 1" in report and "3.0 fuse.numpy" in report


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        ([], 2, "give a script"),
        (["missing.py"], 2, "can't open file"),
        (["-m", "missing"], 1, "No module named missing"),
        (["--trace", "no/folder", "-m", "this"], 2, "cannot write a trace"),
    ],
)
def test_bad_arguments(python, args, status, message):
    got = python(*RUN, *args)
    assert got[0] == status and message in got[2] and "Traceback" not in got[2]
