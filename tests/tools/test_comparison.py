import numpy as np
import pytest
from checks import assert_same

import fuse
import fuse.numpy as xp
from fuse.tools.agreement import compare_text, difference

X = np.linspace(1, 2, 1000)


def chain(x, scale=2.0):
    return np.sqrt(x * scale) * x


def compare(*args, **kwargs):
    return fuse.compare(*args, **{"seconds": 0, "progress": False} | kwargs)


def test_each_variant_with_its_path_launches_and_bytes():
    x = fuse.asarray(X)
    result = compare(chain, x, 3.0)
    assert [(r.variant, r.path, r.size, r.launches, r.bytes_moved) for r in result.rows] == [
        ("fused", "compiled", 1000, 1, 16000),
        ("forced kernel", "compiled", 1000, 1, 16000),
        ("unfused", "compiled", 1000, 3, 56000),
        ("NumPy", "", 1000, 0, 0),
    ]
    assert all(row.first_seconds > 0 for row in result.rows) and "first call" in str(result)
    assert result.agrees and not result.replayed
    for row in result.rows:
        assert len(row.samples) >= 5 and row.quartiles[0] <= row.median <= row.quartiles[1]
    assert result.speedup() == result.timing("numpy").median / result.timing("fused").median
    assert x._device.description in str(result) and "equal NumPy's exactly" in str(result)


@pytest.mark.cpu
def test_the_headline_is_what_a_program_gets():
    with fuse.options(min_kernel_size=2000):
        result = compare(chain, X)
    fused, forced = result.timing("fused"), result.timing("forced kernel")
    assert (fused.path, fused.launches, forced.path, forced.launches) == (
        "at once",
        0,
        "compiled",
        1,
    )
    assert result.speedup() == result.timing("NumPy").median / fused.median


def test_a_function_written_for_fuse_numpy_is_compared_with_numpy_itself():
    modules = set()

    def rooted(x):
        modules.add((xp.__name__, type(x)))
        return xp.sqrt(x)

    assert not compare(rooted, X).replayed and xp is fuse.numpy
    assert modules == {("numpy", np.ndarray), ("fuse.numpy", fuse.Array)}


@pytest.mark.parametrize(
    ("got", "want", "agrees"),
    [
        ("total 1.0000001\n", "total 1.0000002\n", True),
        ("[1.5  2.25]", "[1.5 2.25]", True),
        ("-0.0 0.1235", "0.0 0.1234", True),
        ("0.2", "0.1", False),
        ("1000001 steps", "1000002 steps", False),
        ("1e-20", "2e-20", False),
        ("nan", "1.0", False),
        ("a\nb", "a", False),
    ],
)
def test_printed_text_is_compared_by_its_numbers(got, want, agrees):
    assert compare_text(got, want).agrees == agrees


def test_every_timed_call_launches():
    calls = []

    def counted_chain(x):
        calls.append(type(x))
        return chain(x)

    with fuse.profile() as profile:
        compare(counted_chain, X)
    (fused,) = (k for k in profile.kernels if k.name.startswith("multiply_sqrt"))
    (unfused,) = (k for k in profile.kernels if k.name.startswith("sqrt"))
    assert fused.calls + unfused.calls == calls.count(fuse.Array)
    assert np.ndarray in calls


def test_a_function_that_calls_fuse_still_has_a_numpy_baseline():
    with fuse.profile() as profile:
        result = compare(lambda x: fuse.sqrt(x * 2.0) * x, X)
    assert result.replayed and result.agrees and profile.small.calls >= 5
    assert "NumPy ran the operations" in str(result)
    assert not compare(lambda x: fuse.sqrt(x * 2.0) * x, X, reference=chain).replayed


def test_writes_go_to_fresh_copies_and_are_compared():
    def step(x):
        assert np.array(x)[0] == 1
        x *= 2.0

    for x in (X.copy(), fuse.asarray(X)):
        result = compare(step, x)
        assert result.agrees and result.timing("fused").launches == 1
        assert_same(x, X)


def test_a_disagreement_warns_and_shows():
    with pytest.warns(RuntimeWarning, match="DISAGREE"):
        result = compare(chain, X, reference=lambda x: chain(x) + 1e-5)
    assert not result.agrees and "DISAGREE" in result._repr_html_()
    assert compare(chain, X, reference=lambda x: chain(x) + 1e-5, rtol=1e-4).agrees
    with pytest.warns(RuntimeWarning, match="in shape"):
        compare(chain, X, reference=lambda x: (chain(x), x))


@pytest.mark.parametrize(
    ("got", "want", "expected"),
    [
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1], 0),
        ([np.nan, 1], [1, 1], np.inf),
        ([1, 1], [np.inf, 1], np.inf),
        ([1, 1], [1], np.inf),
        ([1e-20, 1, 1], [0, 1, 1], 2.0**-64),
        ([2, 1, 1e30], [1, 1, 1e30], 0.5),  # one huge value hides nothing
        ([2**62 + 1], [2**62], 2.0**-64),
        ([True, True], [False, True], 1),
        (3j, 1j, 1),
    ],
)
def test_difference(got, want, expected):
    assert difference(np.array(got), np.array(want)) == expected


def test_sweeps(capsys):
    pytest.importorskip("tqdm")
    shapes = set()

    def scaled(x, row):
        shapes.add((x.shape, row.shape))
        return {"y": x * row}

    result = compare(scaled, np.ones((8, 8)), np.ones(8), sizes=[4, 20], progress=True)
    assert shapes == {((4, 8), (8,)), ((20, 8), (8,))}
    assert result.sizes == [4, 20] and "0/2" in capsys.readouterr().err
    assert compare(chain, sizes=[10, 30], make=np.ones).timing("fused", 30).bytes_moved == 480
    with pytest.raises(KeyError, match="at sizes"):
        result.timing("fused", 5)


def test_plots_and_html_take_a_name_as_text():
    matplotlib = pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    def named(x):
        return chain(x)

    named.__name__ = r"<script>$\oops$"
    single, sweep = compare(named, X), compare(named, X, sizes=[100, 10])
    assert "<script>" not in single._repr_html_() and "&lt;script&gt;" in sweep._repr_html_()
    matplotlib.use("agg")
    bars, lines = single.plot(), sweep.plot(Figure().subplots())
    assert [bar.get_width() for bar in bars.patches] == [row.median * 1e3 for row in single.rows]
    assert list(lines.lines[0].get_ydata()) == [
        n / sweep.timing("fused", n).median for n in (10, 100)
    ]
    bars.figure.canvas.draw()


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((X,), {}, TypeError, "takes a function"),
        ((chain, X), {"sizes": []}, ValueError, "positive whole"),
        ((chain, X), {"sizes": [0]}, ValueError, "positive whole"),
        ((chain, 2.0), {"sizes": [4]}, ValueError, "pass arrays"),
        ((chain,), {"make": np.ones}, TypeError, "pass both"),
        ((chain, X), {"seconds": -1}, ValueError, "0 or more"),
        ((lambda x: None, X), {}, ValueError, "returns nothing"),
    ],
)
def test_bad_arguments(args, kwargs, error, message):
    with pytest.raises(error, match=message):
        compare(*args, **kwargs)
