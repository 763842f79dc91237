"""The plain path gives the compiled kernel's bits."""

import numpy as np
import pytest
from both_paths import Switch
from checks import assert_same, like_numpy
from fuse_backends import cpu
from op_loops import DTYPES, cast_calls, op_calls, record, samples
from programs import Program

import fuse
from fuse import special

pytestmark = pytest.mark.cpu

EXTENTS = [1, 2, 3, 7, 16, 17, 33, 50, 64, 100, 255, 300, 1031, 5000, 20011]
SMALL_LIMITS = {
    cpu.tiling: {"STAGING_BYTES": 2048, "LONG_RUN": 128, "LONG_TILE": 512, "BLOCK_LEAST": 100},
    cpu.rows: {"STAGING_BYTES": 2048, "ROW_BYTES": 8192, "PIECE_LEAST": 10},
    cpu.plan: {"THREAD_WORTH": 10},
}


@pytest.fixture
def switch(monkeypatch):
    switch = Switch(monkeypatch)
    yield switch
    assert switch.plain_launches and not switch.refusals


def noise(rng, shape, dtype):
    """Values of many sizes, so that any change in the order of a sum shows."""
    if np.dtype(dtype).kind not in "fc":
        return rng.integers(0, 2 if dtype is bool else 100, shape).astype(dtype)
    real, imag = rng.normal(size=(2, *shape)) * 10 ** rng.uniform(-2, 2, (2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def cancelling(rng, shape, dtype):
    """Sums are kept in extra precision, which only huge terms that cancel can exhaust."""
    values = noise(rng, shape, dtype)
    if values.dtype.kind in "fc" and shape[-1] > 3:
        huge = rng.uniform(1e29, 1e30, (*shape[:-1], shape[-1] // 4))
        values[..., : 2 * huge.shape[-1]] = np.concatenate([huge, -huge], -1)
        values = rng.permuted(values, axis=-1)
    return values


def layouts(rng, dtype, count, make=noise):
    """Arrays whose rows lie along memory or across it, or have gaps."""
    while count:
        rows, length = map(int, rng.choice(EXTENTS, 2))
        if length > 16 and rows * length <= 400_000:
            count -= 1
            host = make(rng, (rows, length), dtype)
            yield [
                lambda host: fuse.asarray(host),
                lambda host: fuse.asarray(np.ascontiguousarray(host.T)).T,
                lambda host: fuse.asarray(host.repeat(2, 1))[::-1, ::2],
            ][count % 3](host)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_op_and_cast(switch, dtype):
    for calls in (list(op_calls(dtype)), list(cast_calls(dtype))):
        switch.compare(lambda calls=calls: [result for _, result in record(calls)])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_special_functions_and_scalar_powers(switch, dtype):
    x = fuse.asarray(np.resize(samples(np.dtype(dtype)), 301))
    functions = special.erf, special.erfc, special.erfinv, special.gammaln
    switch.compare(lambda: [f(x) for f in functions] + [x**2.5, x**0.3, x.clip(-1, 2)])


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u8"])
def test_division_by_a_scalar(switch, dtype):
    x = fuse.asarray(np.resize(samples(np.dtype(dtype)), 303))
    for divisor in (0, 1, 7, 64):
        switch.compare(lambda divisor=divisor: [x // divisor, x % divisor])


def softmax(x):
    weights = fuse.exp(x - x.max(1, keepdims=True))
    return [weights / weights.sum(1, keepdims=True)]


ROW_PROGRAMS = {
    "sum f8": ("f8", cancelling, lambda x: [x.sum(1)]),
    "sum f4": ("f4", cancelling, lambda x: [x.sum(1), x.argmax(1), x.min(1)]),
    "sum c16": ("c16", cancelling, lambda x: [x.sum(1)]),
    "product": ("f8", noise, lambda x: [x.prod(1)]),
    "bytes": ("u1", noise, lambda x: [x.max(1), (x > 98).any(1)]),
    "softmax": ("f4", noise, softmax),
    "scan f4": ("f4", cancelling, lambda x: [x.cumsum(1)]),
    "scan f8": ("f8", noise, lambda x: [x.cumsum(1) * 2, x.cumprod(1)]),
}


@pytest.mark.parametrize("name", ROW_PROGRAMS)
def test_rows_are_added_in_the_same_order(switch, monkeypatch, name):
    dtype, make, program = ROW_PROGRAMS[name]
    rng = np.random.default_rng(0)
    for limits in ({}, SMALL_LIMITS):
        for module, values in limits.items():
            for constant, value in values.items():
                monkeypatch.setattr(module, constant, value)
        for x in layouts(rng, dtype, 60, make):
            switch.compare(lambda x=x: program(x), x.shape)
    ways = {(False, False), (True, False), (True, True)}  # pass by pass, and split
    for routine in ("along rows", "across rows"):
        assert len(ways & {rest[1:] for rest in switch.routines if rest[0] == routine}) > 1


def test_all_pairs(switch):
    rng = np.random.default_rng(0)
    a, b = (fuse.asarray(noise(rng, (n, 21), "f4")) for n in (41, 259))
    switch.compare(lambda: [((a[:, None] - b) ** 2).sum(-1)])
    assert {name for name, *_ in switch.routines} == {"all pairs"}


def test_views_broadcasts_and_indices(switch):
    for x in layouts(np.random.default_rng(0), "f4", 60):
        rows, length = x.shape
        switch.compare(lambda x=x: [x * x[:, :1] + x[:1] - fuse.arange(x.shape[1])], (rows, length))


def test_gathers_scatters_and_their_checks(switch):
    rng = np.random.default_rng(0)
    host, places = noise(rng, (1003,), "f8"), rng.integers(-1003, 1003, 5001)

    def program(xp):
        table, at = xp.asarray(host.copy()), xp.asarray(places)
        taken = table[at] * 2
        table[at] = xp.arange(5001)
        return taken, table

    with switch.on_plain():
        like_numpy(program)
        with pytest.raises(IndexError):
            np.asarray(fuse.asarray(host)[fuse.asarray(places) + 1000])


def test_a_true_bool_is_stored_as_one(switch):
    flags = fuse.asarray(np.arange(305, dtype=np.uint8).view(bool))
    switch.compare(lambda: [fuse.where(flags, flags[::-1], False), flags[::-1].copy()])


def test_a_product_has_a_plain_epilogue(switch):
    a = np.arange(67.0 * 67).reshape(67, 67) % 5
    with switch.on_plain():
        assert_same(
            fuse.maximum(fuse.asarray(a) @ fuse.asarray(a) - 270, 0), np.maximum(a @ a - 270, 0)
        )


def test_products_are_summed_in_the_same_order(switch):
    rng = np.random.default_rng(0)

    def stored(*shape, dtype="f4"):
        return fuse.asarray(noise(rng, shape, dtype))

    x, w, each, long = stored(2, 5, 19, 21), stored(7, 5, 3, 3), stored(5, 1, 3, 3), stored(6, 9000)
    a, z, n = stored(70, 1400), stored(12, 80, dtype="c8"), stored(33, 50, dtype="i8")
    tall = stored(2500, 96)

    def products():
        y, pullback = fuse.vjp(lambda x, w: fuse.conv2d(x, w, stride=2, padding=1), x, w)
        updated = a[:, :70].copy()
        updated[1:] += a[1:, ::2] @ a[:, ::2].T
        return [
            *(fuse.tanh(y).astype("f8"), *pullback(y), fuse.conv2d(x, each, padding=1, groups=5)),
            *(long[:2, ::2] @ long[:, ::2].T, (z[:, ::2] @ z[:9, 1::2].T).T.copy()),
            *(updated, n @ n.T, tall[:, ::2].T @ tall[:, 1::2]),
        ]

    switch.compare(products)
    assert switch.products >= {("PACKED", True), ("STACKED", False), ("DOTS", True)}


def test_draws(switch):
    def draws():
        rng, spans = fuse.random.philox(3, stream=2**40, counter=2**64 - 9), fuse.arange(1, 1004)
        shapes = rng.random, rng.standard_normal, rng.standard_exponential
        return [
            *(draw(1003, dtype) for draw in shapes for dtype in ("f4", "f8")),
            *(rng.integers(3 << 30, size=1003, dtype="u4"), rng.integers(spans << 53)),
            rng.random((37, 41)).T[::-1].sum(1),
        ]

    switch.compare(draws)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u8"])
def test_integer_helpers(switch, dtype):
    x = fuse.asarray(np.resize(samples(np.dtype(dtype)), 303))
    pairs = [fuse.saturating_add, fuse.saturating_subtract, fuse.multiply_high]
    pairs += [fuse.dot4] * (dtype == "i4")
    counts = fuse.leading_zeros, fuse.trailing_zeros
    switch.compare(lambda: [f(x, x[::-1]) for f in pairs] + [f(x) for f in counts])


def test_narrow_floats(switch):
    dtype = pytest.importorskip("ml_dtypes").bfloat16
    wide = fuse.asarray(noise(np.random.default_rng(0), (21, 303), "f8"))

    def results():
        x = wide.astype(dtype)
        y = fuse.where(x > 0, fuse.exp(x) * 2, x[::-1])
        casts = [y.astype(other) for other in ("f2", "i4", "c8", bool)]
        return [y, *casts, x.view("u2"), x.sum(1), x.max(0), x[[3, 1, 3]]]

    switch.compare(results)


@pytest.mark.parametrize("seed", range(4))
def test_random_programs(switch, seed):
    def results():
        (program := Program(seed)).run()
        return [got for _, got in program.pairs]

    switch.compare(results)


def test_many_random_programs_agree_with_numpy(switch):
    with switch.on_plain():
        for seed in range(2000, 2150):
            Program(seed, variant=seed % 2).run()
