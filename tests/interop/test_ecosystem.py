"""Other libraries, given fuse arrays, get NumPy's results."""

import io

import numpy as np
import pytest
from checks import assert_same, counted, run_python

import fuse

pytestmark = pytest.mark.cpu
DATA = np.random.default_rng(0).random((20, 4))


@pytest.fixture
def few_compiles():
    """The default threshold, under which a library's many small steps run through NumPy."""
    with fuse.options(min_kernel_size=16384):
        yield


def test_scipy_and_scikit_learn_through_the_array_api():
    pytest.importorskip("scipy")
    pytest.importorskip("sklearn")
    code = """
import numpy as np, fuse, sklearn
from scipy import cluster, fft, integrate, signal, special, stats
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

sklearn.set_config(array_api_dispatch=True)
calls = [
    lambda x: special.softmax(x, axis=1),
    lambda x: special.logsumexp(x, axis=0),
    lambda x: special.j0(x),
    lambda x: stats.zscore(x),
    lambda x: stats.skew(x),
    lambda x: stats.ttest_ind(x[:, 0], x[:, 1]).pvalue,
    lambda x: fft.rfft(x, axis=0),
    lambda x: integrate.trapezoid(x, axis=0),
    lambda x: signal.fftconvolve(x[:, 0], x[:5, 1]),
    lambda x: cluster.vq.whiten(x),
    lambda x: StandardScaler().fit_transform(x),
    lambda x: Ridge(solver="svd").fit(x[:, 1:], x[:, 0]).predict(x[:, 1:]),
]
data = np.random.default_rng(0).random((20, 4))
for number, call in enumerate(calls):
    got = call(fuse.asarray(data))
    assert type(got) is fuse.Array or not got.ndim, (number, type(got))
    np.testing.assert_allclose(np.asarray(got), call(data), rtol=1e-9, atol=1e-12)
print(number + 1)
"""
    assert run_python(code, SCIPY_ARRAY_API="1", FUSE_DEVICE="cpu") == "12"


def test_scipy_and_scikit_learn_through_numpy(few_compiles):
    linalg, sparse = pytest.importorskip("scipy.linalg"), pytest.importorskip("scipy.sparse")
    models = pytest.importorskip("sklearn.linear_model")
    scalers = pytest.importorskip("sklearn.preprocessing")

    def program(x):
        scaled = scalers.StandardScaler().fit_transform(x)
        fitted = models.Ridge().fit(x[:, 1:], x[:, 0]).predict(x[:, 1:])
        matrix = sparse.csr_array(DATA[:4])
        return [scaled, fitted, linalg.expm(x[:4]), matrix @ x[0], x[0] @ matrix]

    assert_same(program(fuse.asarray(DATA)), program(DATA), rtol=1e-12)


def test_scipys_ufuncs_fuse_or_fall_back():
    special = pytest.importorskip("scipy.special")
    x = fuse.asarray(DATA)
    with counted() as moved:
        assert_same(
            special.erf(x) * special.expit(x), special.erf(DATA) * special.expit(DATA), 1e-14
        )
    assert (moved.launches, moved.fallbacks) == (1, 0)
    with counted() as moved:
        assert special.jv(2, x, out=x) is x
    assert moved.fallbacks == 1
    assert_same(x, special.jv(2, DATA))


def test_xarray(few_compiles):
    xarray = pytest.importorskip("xarray")

    def program(data):
        a = xarray.DataArray(data, dims=("t", "x"), coords={"t": np.arange(20)})
        anomaly = np.tanh(a - a.mean("t")) / a.std("x")
        return [
            anomaly,
            a.where(a > 0.5).sum("t"),
            a.sel(t=[3, 1]).T,
            a.rolling(t=3).mean(),
            a.groupby(a.t % 2).max(),
            xarray.concat([a, data * a], "x").cumsum("t"),
        ]

    got = [result.data for result in program(fuse.asarray(DATA))]
    assert all(type(data) is fuse.Array for data in got)
    assert_same(got, [result.data for result in program(DATA)], rtol=1e-12)


def test_matplotlib_draws_the_same_pixels(few_compiles):
    figures = pytest.importorskip("matplotlib.figure")

    def pixels(xp):
        figure, x = figures.Figure((4, 3), dpi=40), xp.asarray(DATA)
        line, image, contours, bars = figure.subplots(2, 2).flat
        line.plot(xp.arange(20), x * 2)
        line.scatter(x[:, 0], x[:, 1], c=x[:, 2])
        line.set_xlim(x.min(), x.sum())
        image.imshow(x.T)
        contours.contourf(*xp.meshgrid(xp.arange(4), xp.arange(20)), x)
        contours.quiver(x, x)
        bars.hist(x.ravel())
        bars.bar(xp.arange(4), x[0], yerr=x[1])
        figure.savefig(file := io.BytesIO(), format="raw")
        return file.getvalue()

    assert pixels(fuse) == pixels(np)


def test_files(tmp_path):
    x = fuse.asarray(DATA) * 2
    np.save(tmp_path / "a.npy", x.T)
    fuse.savez(tmp_path / "b.npz", x=x)
    np.savetxt(tmp_path / "c.txt", x)
    loaded = [fuse.load(tmp_path / "a.npy").T, fuse.loadtxt(tmp_path / "c.txt")]
    assert all(type(array) is fuse.Array for array in loaded)
    with np.load(tmp_path / "b.npz") as archive:
        assert_same([*loaded, archive["x"]], [DATA * 2] * 3)


def test_pytorch():
    torch = pytest.importorskip("torch")
    x = fuse.asarray(DATA) * 2
    tensor = torch.from_dlpack(x.T)
    assert_same(tensor.numpy(), DATA.T * 2)
    tensor[0] = 0
    fuse.from_dlpack(tensor)[1] = 1
    assert x[5].tolist() == tensor[:, 5].tolist() == [0, 1, *DATA[5, 2:] * 2]

    @fuse.fused
    def step(a):
        a *= 2
        return a * 2, a.sum()

    tensor = torch.tensor(DATA)
    doubled, total = step(tensor)
    assert type(doubled) is type(total) is torch.Tensor
    assert_same([t.numpy() for t in (tensor, doubled)], [DATA * 2, DATA * 4])
    assert total.item() == pytest.approx(DATA.sum() * 2)
    assert fuse.fused(np.flip)(torch.arange(3)).tolist() == [2, 1, 0]
    with pytest.raises(BufferError, match="detach"):
        step(tensor.requires_grad_())
    with pytest.raises(BufferError, match="a type that NumPy has"):
        fuse.from_dlpack(torch.zeros(2, dtype=torch.float8_e5m2))


def test_fuse_arrays_as_dask_chunks(few_compiles):
    da = pytest.importorskip("dask.array")

    def program(x):
        centred = np.tanh(x - x.mean(axis=0))
        return [centred, centred.std(), x.T @ x, x[3:, ::-1].cumsum(0), x.argmax(0)]

    got = da.compute(*program(da.from_array(fuse.asarray(DATA), chunks=(8, 2))))
    assert type(got[0]) is fuse.Array
    assert_same(got, program(DATA), rtol=1e-12)


def test_a_fused_function_is_one_kernel_per_chunk_on_a_cluster():
    da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")

    @fuse.fused
    def wave(x):
        return np.sqrt(x) * x + 1

    def launches():
        return sum(stats.launches for stats in client.run(fuse.stats).values())

    x = da.arange(8 * 200_000, dtype=float, chunks=200_000)
    want = np.sqrt(np.arange(x.size)) * np.arange(x.size) + 1
    with pytest.raises(TypeError, match="map_blocks"):
        wave(x)
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        env={"FUSE_DEVICE": "cpu", "FUSE_WAIT_FOR_COMPILER": "1"},
    )
    with cluster, distributed.Client(cluster) as client:
        assert_same(x.map_blocks(wave, dtype=float).compute(), want)
        assert launches() == x.npartitions
        chunks = wave.__wrapped__(x.map_blocks(fuse.asarray)).compute()
    assert type(chunks) is fuse.Array
    assert_same(chunks, want)
