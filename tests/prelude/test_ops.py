"""Every op, cast and divisor against NumPy, on every type."""

import platform
import re
import shlex
import subprocess

import numpy as np
import pytest
from checks import assert_same, counted, like_numpy
from fuse_backends.cpu.compiler import find_compiler
from op_loops import (
    COMPLEXES,
    DTYPES,
    FLOATS,
    INTEGERS,
    Call,
    cast_calls,
    complex_grid,
    op_calls,
    record,
    samples,
)

import fuse

ULPS = 4
CALLS_PER_KERNEL = 40
WIDER = {"e": "d", "f": "d", "d": "g", "F": "D", "D": "G"}
# Where NumPy's own choice between zeros of two signs varies with the processor.
EITHER_ZERO = ("maximum", "minimum", "fmax", "fmin")
X86 = platform.machine() == "x86_64"


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def parts(x):
    return np.stack([x.real, x.imag])


def identical(got, want, signed_zeros=True):
    if want.dtype.kind not in "fc":
        return got == want
    got, want = parts(got), parts(want)
    same = (got == want) & ((np.signbit(got) == np.signbit(want)) | (not signed_zeros))
    return (same | (np.isnan(got) & np.isnan(want))).all(axis=0)


def close(got, precise, least_size):
    """Within ULPS of the larger part of `precise`, and with its special values."""
    rounded = parts(precise.astype(got.dtype))
    got, precise = parts(got), parts(precise)
    size = np.where(np.isfinite(rounded), abs(rounded), 0).max(axis=0, initial=least_size)
    unit = size - np.nextafter(size, -1)
    near = np.hypot(*np.where(np.isfinite(rounded), got - precise, 0)) <= ULPS * unit
    # Beside a NaN, C leaves the sign of a zero or an infinity open.
    signed = (np.signbit(got) == np.signbit(rounded)) | np.isnan(rounded).any(axis=0)
    infinities = ~np.isinf(rounded) | ((abs(got) == abs(rounded)) & signed)
    zeros = (got != 0) | (precise != 0) | signed
    return near & (infinities & zeros & (np.isnan(got) == np.isnan(rounded))).all(axis=0)


def faults(call, result):
    want, got = call.function(np, *call.args), np.asarray(result)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), call.name
    right = identical(got, want, signed_zeros=not call.name.startswith(EITHER_ZERO))
    if call.name.startswith("reciprocal") and want.dtype.kind in "iu" and not X86:
        right |= call.args[0] == 0  # NumPy casts an infinity, which each processor does its own way
    if not call.exact:
        precise = call.function(np, *(x.astype(WIDER[x.dtype.char]) for x in call.args))
        # Near zero, logaddexp is a difference of larger terms.
        right |= close(got, precise, least_size=1 if "logaddexp" in call.name else 0)
    if call.name.startswith("arccosh(complex"):  # C changed its answer here, and NumPy with it
        right |= (call.args[0].real == 0) & np.isnan(call.args[0].imag) & np.isnan(got.real)
    wrong = np.flatnonzero(~right)
    return [
        f"{call.name} of {[x[i].item() for x in call.args]} is {got[i]}, not {want[i]}"
        for i in wrong[:: len(wrong) // 3 + 1]
    ]


def check(calls):
    calls, found = list(calls), []
    assert calls
    for start in range(0, len(calls), CALLS_PER_KERNEL):
        batch = record(calls[start : start + CALLS_PER_KERNEL])
        with counted() as moved:
            fuse.evaluate(*(result for _, result in batch))
        assert moved.fallbacks == 0
        found += [fault for call, result in batch for fault in faults(call, result)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_op(dtype):
    # A complex power's error grows with its exponent, so it has a test of its own.
    check(call for call in op_calls(dtype) if dtype.kind != "c" or "power" not in call.name)


def test_the_inverse_of_a_complex_zero_is_this_numpys():
    z = np.array([0, 2, 4j])
    with np.errstate(all="ignore"):
        assert identical(np.asarray(fuse.asarray(z) ** -1), z**-1, signed_zeros=False).all()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_cast(dtype):
    check(cast_calls(dtype))


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_complex_functions_from_tiny_to_huge(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(1)
    edge = float(np.log(info.max)) + 0.2  # exp overflows, and its parts may not
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-20, 1e-5, 0.8, 1, 1 + info.eps, 30, edge]
    grid = complex_grid([*sizes, 1e25, info.max], dtype)
    noise = rng.normal(size=(3000, 2)) * 10 ** rng.uniform(-2, 1, (3000, 2))
    z = np.concatenate([grid, noise.view(complex).ravel().astype(dtype)])
    # NumPy's own forms of these lose digits or overflow early, even in long double.
    moderate = np.where((abs(z) > 0.05) & (abs(z) < 40), z, 1)
    skipped = ("square", "reciprocal", "exp2", "expm1", "log1p")
    check(
        call._replace(args=(moderate if call.name.startswith(skipped) else z,))
        for call in op_calls(dtype)
        if not call.exact and len(call.args) == 1
    )


def test_complex_log1p_and_expm1_keep_small_values():
    z = np.array([1e-18 + 3e-19j, -2e-12 + 1e-11j, 1e-300 - 1e-300j])
    x = fuse.asarray(z)
    assert_same((fuse.log1p(x), fuse.expm1(x)), (z - z * z / 2, z + z * z / 2), rtol=1e-15)


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_complex_power(dtype):
    bases = complex_grid([0, 0.5, 1, 3], dtype)
    exponents = np.array([0, 1, 2, 3, 7, -1, -4, 0.5, -1.5, 1j, 2 - 1j, np.nan], dtype)
    z, w = (x.ravel() for x in np.meshgrid(bases, exponents))
    got = np.asarray(fuse.asarray(z) ** fuse.asarray(w))
    np.testing.assert_allclose(got, z**w, rtol=16 * np.finfo(dtype).eps)
    small = np.isin(w, [0, 1, 2, 3])
    np.testing.assert_array_equal(got[small], (z**w)[small])


def test_clip():
    def calls():
        for dtype in DTYPES:
            values = samples(dtype)
            picks = np.random.default_rng(2).choice(values, (3, 3000))
            # Adding zero clears the sign of a zero, in which NumPy's own loops differ.
            yield Call(f"clip({dtype})", lambda xp, *args: xp.clip(*args) + False, tuple(picks))

    every = list(calls())
    check(every[:9])
    check(every[9:])


def test_every_float16_value():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    other = np.random.default_rng(3).permutation(every)
    same_types = (call for call in op_calls(every.dtype) if "int" not in call.name.split("(")[-1])
    check(call._replace(args=(every, other)[: len(call.args)]) for call in same_types)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_float16_conversions_round_once_and_to_even(dtype):
    every = np.arange(2**15, dtype=np.uint16).view(np.float16)
    wide = every.astype(dtype)
    ties = (wide[:-1] + wide[1:]) / 2
    around = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)])
    like_numpy(lambda xp: (xp.asarray(every).astype(dtype), xp.asarray(around).astype(np.float16)))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_one_kernel_divides_by_any_scalar(dtype):
    values = np.resize(samples(dtype), 203)
    x = fuse.asarray(values)
    with counted() as moved:
        for divisor in [*samples(dtype), dtype.type(np.iinfo(dtype).min)]:
            results = x // divisor, x % divisor
            fuse.evaluate(results)
            assert_same(results, (values // divisor, values % divisor))
    assert moved.compiles <= 1


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
def test_every_narrow_integer_divides_by_a_scalar(dtype):
    values = np.arange(256 ** np.dtype(dtype).itemsize).astype(dtype)
    powers = (2 ** np.arange(16) + np.array([[-1], [0], [1]])).ravel()
    divisors = np.concatenate([np.arange(-128, 128), powers, -powers, values[::601]]).astype(dtype)
    x = fuse.asarray(values)
    for divisor in np.unique(divisors):
        fuse.evaluate(results := (x // divisor, x % divisor))
        with np.errstate(all="ignore"):
            assert_same(results, np.divmod(values, divisor))


def test_small_and_large_operands_take_different_paths_to_one_answer():
    rng = np.random.default_rng(4)
    bits = np.repeat(np.arange(1, 64), 64)
    a = rng.integers(-(2**63), 2**63, bits.size) >> (63 - bits)
    b = rng.integers(-(2**63), 2**63, bits.size) >> rng.integers(63 - bits, 64)

    def program(xp):
        pairs = [(a, b), (abs(a).astype("u8"), abs(b).astype("u8"))]
        pairs += [((a / 7).astype(dtype), (b / 3).astype(dtype)) for dtype in FLOATS[1:]]
        pairs = [(xp.asarray(x), xp.asarray(y)) for x, y in pairs]
        return [f(x, y) for x, y in pairs for f in (xp.floor_divide, xp.remainder, xp.fmod)]

    like_numpy(program)


@pytest.mark.parametrize("count", [0, 3, 7, 8, 40, 64])
def test_shifts_by_a_scalar(count):
    def program(xp):
        arrays = [xp.asarray(np.resize(samples(dtype), 131)) for dtype in INTEGERS]
        return [x << count for x in arrays] + [x >> count for x in arrays]

    like_numpy(program)


def test_masks_of_different_widths_combine():
    rng = np.random.default_rng(5)
    hosts = [rng.integers(0, 3, 333).astype(dtype) for dtype in ("u1", "f2", "i4", "f8")]

    def program(xp):
        values = [xp.asarray(host) for host in hosts]
        masks = [x > 0 for x in values]
        results = []
        for k, (p, x) in enumerate(zip(masks, values)):
            q, r = masks[k - 1], masks[k - 2]
            results += [p + q, p * r, p < q, p == r, xp.maximum(p, q), xp.where(p, q, r)]
            results += [xp.where(q, x, 7), xp.where(r, 7, x), (p ^ r).astype(x.dtype)]
        return results

    like_numpy(program)


def test_any_nonzero_byte_is_true():
    raw = np.arange(256, dtype=np.uint8)
    x = fuse.asarray(raw.view(bool))
    results = x.astype(np.int32), ~x, x[::-3] * 2.0
    truth = raw != 0
    assert_same(results, (truth.astype(np.int32), ~truth, truth[::-3] * 2.0))


def test_casts_out_of_range_leave_other_elements_alone():
    values = np.tile([np.nan, 5.0, np.inf, 6.0, -1e300, 7.0], 20)
    x = fuse.asarray(values)
    results = [x.astype(dtype) for dtype in INTEGERS]
    fuse.evaluate(results)
    for result in results:
        assert np.asarray(result)[1::2].tolist() == [5, 6, 7] * 20


@pytest.mark.cpu
def test_avx512_conversions_stay_in_registers(monkeypatch, tmp_path):
    compiler = find_compiler()
    if not X86 or not compiler.version.startswith("GCC"):
        pytest.skip("needs GCC for x86-64")
    monkeypatch.setenv("CXX", shlex.join([*compiler.command, "-march=skylake-avx512"]))
    x, y = fuse.asarray(np.arange(999.0)), fuse.asarray(np.arange(999, dtype=np.uint32))
    (kernel,) = fuse.explain(x.astype(np.float32) < y.astype(np.int8), y + x).kernels
    (tmp_path / "kernel").write_bytes(kernel.compile("cpu").binary)
    assembly = subprocess.check_output(["objdump", "-d", tmp_path / "kernel"], text=True)
    assert re.search(r"vcvtudq2pd.*zmm", assembly)
    assert not re.search(r"%zmm\d+,\S*\(%rsp\)", assembly)
