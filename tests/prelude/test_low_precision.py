"""bfloat16 and the float8, float6 and float4 types, against ml_dtypes."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from checks import assert_same, counted, run_python
from toolchain import need_compiler

import fuse
from fuse.base.elements import NARROW_NAMES
from fuse.base.ops import MATH, ROWS

TYPES = [np.dtype(getattr(ml_dtypes, name)) for name in NARROW_NAMES]
BF16, E4M3, E8M0 = map(np.dtype, ("bfloat16", "float8_e4m3fn", "float8_e8m0fnu"))

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=[0, 2**62], ids=["kernel", "numpy"])
def both_paths(request, device):
    if request.param and device != "cpu":
        pytest.skip("only the CPU runs through NumPy")
    fuse.set_options(min_kernel_size=request.param)


def assert_codes(got, want):
    """The same bits, but for which NaN."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    got, bits = np.asarray(got), f"u{want.itemsize}"
    same = (got.view(bits) == want.view(bits)) | ((got != got) & (want != want))
    assert same.all(), (want.dtype, np.flatnonzero(~same)[:5], got[~same][:5], want[~same][:5])


def codes(dtype):
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def boundaries(dtypes, wide):
    """Every value of the types and every tie, with the floats next to each, and the extremes."""
    points = []
    for dtype in dtypes:
        values = np.unique(np.abs(codes(dtype).astype("f8")))
        values = values[np.isfinite(values)]
        values = np.r_[values, 2 * values[-1] - values[-2], 2 * values[-1]]
        points += [values, (values[1:] + values[:-1]) / 2, [values[0] / 2]]
    info = np.finfo(wide)
    x = np.unique(np.concatenate([*points, [np.inf, info.max, info.tiny]])).astype(wide)
    x = np.r_[x, np.nextafter(x, 0), np.nextafter(x, np.inf)]
    nans = np.array([-1, np.iinfo(f"i{x.itemsize}").max], f"i{x.itemsize}").view(wide)
    return np.r_[x, -x, nans, wide(np.nan)]


@pytest.mark.parametrize("wide", [np.float32, np.float64])
@pytest.mark.parametrize("dtypes", [TYPES[:1], TYPES[1:]], ids=["bfloat16", "bytes"])
def test_every_code_and_tie_encodes(dtypes, wide):
    x = boundaries(dtypes, wide)
    array = fuse.asarray(x)
    got = [array.astype(dtype) for dtype in dtypes]
    fuse.evaluate(got)
    for result in got:
        assert_codes(result, x.astype(result.dtype))


@pytest.mark.parametrize("dtypes", [TYPES[:1], TYPES[1:]], ids=["bfloat16", "bytes"])
def test_every_code_decodes(dtypes):
    got = [fuse.asarray(codes(dtype)).astype("f4") for dtype in dtypes]
    fuse.evaluate(got)
    for dtype, result in zip(dtypes, got):
        assert_codes(result, codes(dtype).astype("f4"))


def test_nothing_is_rounded_twice(both_paths):
    """Each is a little over a tie, by less than float32 can hold."""
    floats = fuse.asarray([1 + 2.0**-8 + 2.0**-40, 2.0**-134 + 2.0**-170]).astype(BF16)
    assert floats.astype("f8").tolist() == [1 + 2.0**-7, 2.0**-133]
    for kind, top in [("i4", 30), ("u4", 31), ("i8", 62), ("u8", 63)]:
        tie = 2**top + 2 ** (top - 8)
        x = fuse.asarray(np.array([tie - 1, tie, tie + 1], kind)).astype(BF16).astype("f8")
        assert x.tolist() == [2**top, 2**top, 2**top + 2 ** (top - 7)]


def test_casts_with_every_other_type():
    values = np.random.default_rng(0).uniform(0, 100, 200) * (np.arange(200) % 7 > 0)
    got, want = [], []
    for narrow, kinds in [(BF16, "?bHiQedF"), (E4M3, "?BhIqeD")]:
        for other in [*kinds, BF16, E8M0, "float4_e2m1fn"]:
            for x, to in [(values.astype(other), narrow), (values.astype(narrow), other)]:
                got.append(fuse.asarray(x).astype(to))
                want.append(x.astype("D").real.astype(to) if x.dtype.kind == "c" else x.astype(to))
    fuse.evaluate(got)
    for result, expected in zip(got, want):
        if expected.dtype.kind == "c":
            assert_same(result, expected)
        else:
            assert_codes(result, expected)


def has_loop(op, dtype):
    try:
        return op.ufunc.resolve_dtypes((dtype,) * op.arity + (None,) * op.ufunc.nout)[0] == dtype
    except TypeError:
        return False


def samples(dtype):
    """Every pair of special values, then random codes, then moderate values."""
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(1)
    special = np.array([0, 1, 2, 0.5, np.inf, np.nan, info.max, info.smallest_subnormal], "f4")
    special = np.r_[special, -special].astype(dtype)
    rest = np.c_[rng.choice(codes(dtype), (2, 800)), rng.normal(0, 3, (2, 800)).astype(dtype)]
    rest[np.isnan(rest)] = np.nan  # on ARM, NumPy's fmax does not skip a signalling NaN
    return np.r_[np.repeat(special, 16), rest[0]], np.r_[np.tile(special, 16), rest[1]]


@pytest.mark.parametrize("dtype", [BF16, E4M3], ids=str)
def test_every_op(dtype, both_paths):
    ops = [op for op in ROWS if has_loop(op, dtype)]
    if dtype != BF16:  # it takes the same route, so a few ops will do
        ops = [op for op in ops if op.name in ("add", "multiply", "divide", "less", "sqrt")]
    host = samples(dtype)
    arrays = list(map(fuse.asarray, host))
    got = [getattr(fuse, op.ufunc.__name__)(*arrays[: op.arity]) for op in ops]
    got = [r[op.output] if isinstance(r, tuple) else r for op, r in zip(ops, got)]
    fuse.evaluate(got)
    wrong = {}
    for op, result in zip(ops, got):
        want, result = op.reference(*host[: op.arity]), np.asarray(result)
        assert result.dtype == want.dtype, op.name
        close = (result == want) | ((result != result) & (want != want))
        if op.cost >= MATH and op.name not in ("floor_divide", "remainder", "fmod"):
            # The float32 results may lie on either side of a tie.
            assert close.mean() > 0.99, op.name
            close |= np.abs(result.view("i2").astype(int) - want.view("i2")) <= 1
        elif op.name not in ("maximum", "minimum", "fmax", "fmin") and want.dtype == dtype:
            close &= (np.signbit(result) == np.signbit(want)) | (want != want)
        if not close.all():
            wrong[op.name] = [v[~close][:4].tolist() for v in (*host, result, want)]
    assert not wrong, str(wrong)


def test_each_step_is_rounded(both_paths):
    def program(xp, x, y):
        return (x * y + x) / 3 - 0.1, xp.where(x < y, x**3, -y), xp.ldexp(x, np.int32(3))

    x, y = (v[-800:] for v in samples(BF16))
    for _ in range(2):  # operators remember the types that they have seen
        got = program(fuse, fuse.asarray(x), fuse.asarray(y))
        fuse.evaluate(got)
        for result, want in zip(got, program(np, x, y)):
            assert_codes(result, want)


def test_promotion():
    x = np.ones(3, BF16)
    for other in [2, 2.5, 1j, True, *(np.ones(3, kind) for kind in [*"?bBhiqefdF", E4M3])]:
        for function in ("add", "power", "less"):
            want = getattr(np, function)(x, other).dtype
            assert getattr(fuse, function)(fuse.asarray(x), other).dtype == want
        assert fuse.clip(x, other, other).dtype == np.clip(x, other, other).dtype


def test_reductions_accumulate_widely_and_round_once(both_paths):
    host = np.random.default_rng(2).uniform(0.5, 1.5, (4, 700)).astype(BF16)
    x, wide = fuse.asarray(host), host.astype("f8")
    for name in ("sum", "max", "mean", "var", "std", "cumsum"):
        assert_codes(getattr(x, name)(1), getattr(wide, name)(1).astype("f4").astype(BF16))
    assert_codes(x.prod(0), wide.prod(0).astype("f4").astype(BF16))
    assert_same([x.argmin(1), x.all()], [wide.argmin(1), wide.all()])
    x[0, 0] = wide[0, 0] = np.nan
    for name in ("nansum", "nanmean", "nanmax"):
        assert float(getattr(fuse, name)(x)) == getattr(np, name)(wide).astype(BF16)


def test_views_writes_and_copies(both_paths):
    def program(xp):
        x = xp.arange(12, dtype=BF16).reshape(3, 4)
        x[1:, ::2] += 0.3
        x[0, 1] = 7
        x[x > 10] = -1
        x.view("u2")[2, 0] = 0x3F80
        joined = xp.concatenate([x[[2, 0]], xp.zeros((1, 4), BF16)])
        return x.T, joined, x.view("u1").view(E4M3), xp.linspace(0, 1, 7, dtype=BF16), x[1, 2]

    for got, want in zip(program(fuse), program(np)):
        assert_codes(pickle.loads(pickle.dumps(got)), np.asarray(want))
        assert str(got) == str(want)


def test_functions_that_ask_whether_a_type_is_a_float():
    x = fuse.asarray([1.5, np.nan, -np.inf], fuse.bfloat16)
    assert fuse.nan_to_num(x).tolist() == [1.5, 0, fuse.finfo(x).min]
    assert fuse.special.expit(x).dtype == np.float32
    assert_codes(fuse.grad(lambda x: (x * x).sum())(x[:1]), np.array([3], BF16))


def test_products(both_paths):
    host = np.arange(-40, 41).reshape(9, 9).astype(BF16)
    x = fuse.asarray(host)
    for name in ("matmul", "dot", "vecdot"):
        assert_codes(getattr(fuse, name)(x, x), getattr(np, name)(host, host))


def quantised(xp, x, dtype):
    """Blocks of 32 share a power of two, as in the OCP microscaling formats."""
    info, blocks = ml_dtypes.finfo(dtype), x.reshape(-1, 32)
    exponent = xp.frexp(abs(blocks).max(axis=1, keepdims=True))[1] - info.maxexp
    scales = xp.ldexp(np.float32(1), xp.maximum(exponent, -127)).astype(E8M0)
    limit = float(info.max)
    elements = xp.clip(blocks / scales.astype("f4"), -limit, limit).astype(dtype)
    return elements, scales, (elements.astype("f4") * scales.astype("f4")).reshape(x.shape)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float4_e2m1fn"])
def test_quantising_and_dequantising_blocks_is_one_launch(dtype):
    rng = np.random.default_rng(3)
    x = (rng.normal(size=(64, 128)) * 10.0 ** rng.integers(-20, 20, (64, 1))).astype("f4")
    x[0] = 0
    got = quantised(fuse, fuse.asarray(x), dtype)
    with counted() as moved:
        fuse.evaluate(got)
    assert (moved.launches, moved.fallbacks) == (1, 0)
    for result, want in zip(got, quantised(np, x, dtype)):
        assert_codes(result, want)


@pytest.mark.cpu
@pytest.mark.parametrize("target", ["sm_75", "sm_90", "gfx942"])
def test_gpu_compilers_take_every_cast(target):
    need_compiler("cuda" if target.startswith("sm") else "rocm")
    x = fuse.asarray(np.ones(999, "f4"))
    total = sum(v.astype(t).astype("f4") for v, t in zip([x.astype("i8"), *[x] * 11], TYPES))
    (kernel,) = fuse.explain(total).kernels
    compiled = kernel.compile(target)
    assert compiled.binary.startswith(b"\x7fELF")
    assert ("cvt.rn.bf16.f32" in compiled.assembly) == (target == "sm_90")
    assert ("e4m3x2" in compiled.assembly) == (target == "sm_90")


def test_what_is_not_supported_says_so():
    assert type(fuse.asarray(np.zeros(3, ml_dtypes.int4))) is np.ndarray
    with pytest.raises(TypeError, match="no nextafter for float8_e4m3fn"):
        fuse.nextafter(fuse.ones(3, E4M3), fuse.ones(3, E4M3))
    with pytest.raises(TypeError, match="bitwise_and"):
        fuse.ones(3, BF16) & 1


@pytest.mark.cpu
def test_ml_dtypes_is_imported_on_first_use():
    script = """
import sys, fuse
print("ml_dtypes" in sys.modules, type(fuse.ones(2, "u2").view(fuse.bfloat16)).__name__)
"""
    assert run_python(script, FUSE_DEVICE="cpu") == "False Array"
