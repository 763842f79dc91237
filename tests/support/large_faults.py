"""More programs of the kinds in `faults`, on arrays large enough to be recorded."""

import ctypes
import warnings
import weakref

import numpy as real
from faults import _fused, _gradient, _stays_below

MAY_REFUSE = {"gradient_lost_when_a_fallback_writes_a_traced_value"}
N = 20_000


def _outcome(action):
    try:
        action()
    except Exception as error:
        return type(error).__name__
    return "ok"


def _fortran(np):
    return np.asfortranarray(np.arange(N * 1.0).reshape(100, 200))


def _ravel_writes_through(b):
    b.ravel()[:] = -7
    return bool(b.min() == -7)


# Silent wrong values


def gradient_lost_when_a_fallback_writes_a_traced_value(np):
    writes = [
        lambda y, x: np.add.at(y, [0, 1], x),
        lambda y, x: y.put([0, 1], x),
        lambda y, x: np.putmask(y, [True, True], x),
        lambda y, x: np.fill_diagonal(y[None, :1], x[0]) or np.fill_diagonal(y[None, 1:], x[1]),
    ]

    def f(x, write):
        y = np.zeros(2)
        write(y, x)
        return (y * x).sum()

    return [_gradient(np, lambda x: f(x, write), [0.5, 1.5]) for write in writes]


def index_array_writes_to_a_read_only_array(np):
    a = np.zeros(N)
    a.flags.writeable = False
    return _outcome(lambda: a.__setitem__([1, 2], 5)), a[:3]


def write_to_a_read_only_view_changes_copies_and_earlier_results(np):
    a = np.array(real.arange(N * 1.0))
    kept, doubled = a.copy(), a * 2
    return (
        _outcome(lambda: np.broadcast_to(a, (2, N)).__setitem__(([0], [1]), 50)),
        kept[:3],
        doubled[:3],
    )


def read_only_flag_is_forgotten_by_the_short_cut(np):
    a = np.arange(N) + 1.0
    a[0]
    a.flags.writeable = False
    return (
        _outcome(lambda: a[1:3].__setitem__(0, -1)),
        _outcome(lambda: a.__setitem__(5, -1)),
        a[:6],
    )


def fused_misses_a_write_through_a_bound_method(np):
    h = real.ones(N)

    @_fused(np)
    def f(x, reset):
        y = x * 2
        reset(0)
        return y

    return f(h, h.fill)[0]


def fused_misses_aliases_that_gc_cannot_see(np):
    def boxed(h):
        box = real.empty(1, object)
        box[0] = h
        return box

    out = []
    for alias, write in [
        (lambda h: h.flat, lambda w: w.__setitem__(0, 0)),
        (lambda h: real.nditer(h, op_flags=["readwrite"]), lambda w: w.__setitem__(0, 0)),
        (boxed, lambda w: w[0].fill(0)),
        (weakref.ref, lambda w: w().fill(0)),
        (lambda h: h.ctypes.data, lambda w: ctypes.memset(w, 0, 8)),
    ]:

        def f(x, w, write):
            y = x * 2
            write(w)
            return y

        h = real.ones(N)
        out.append(_fused(np)(f)(h, alias(h), write)[0])
    return out


def series_shares_memory_with_its_source(np):
    import pandas

    a, b = np.ones(3), np.ones(3)
    s, index = pandas.Series(a), pandas.Index(a)
    a[0] = 50
    t = pandas.Series(b)
    t.iloc[0] = 50
    return s.iloc[0], index[0], b[0]


def list_operand_loses_fortran_order(np):
    return _ravel_writes_through(np.add(_fortran(np), [1.0] * 200))


def other_results_lose_fortran_order(np):
    a = _fortran(np)
    results = np.diff(a, 2, 0), a.astype(int).dot(2), np.linspace(a, a + 1, 3)
    return [bool(b.flags.c_contiguous) for b in results]


def fused_drops_changes_to_containers(np):
    class State(dict):
        steps = 0

    def count(s):
        s.steps += 1
        s["u"] = s.pop("u")

    def generate(items):
        items.append(1)
        yield
        items.append(2)

    state, first, second, kept = State(u=real.ones(2), v=1), [real.ones(2)], [real.ones(2)], []
    _fused(np)(count)(state)
    list(_fused(np)(generate)(first))
    _fused(np)(lambda items: kept.append(items))(second)
    kept[0].append(1)
    return state.steps, list(state), len(first), len(second)


def fused_drops_shape_and_flag_changes(np):
    def f(x):
        x.shape = (2, -1)
        x.flags.writeable = False

    h = real.ones(N)
    _fused(np)(f)(h)
    return h.shape, h.flags.writeable


def bytearray_takes_elements_for_bytes(np):
    return bytes(bytearray(np.array([1, 2], "int16")))


def concatenate_flat_with_python_scalar_is_not_weak(np):
    return str(np.concatenate([np.ones(N, "float32"), 1.0], axis=None).dtype)


def broadcast_arrays_copies_a_numpy_operand(np):
    h = real.zeros(N)
    np.broadcast_arrays(np.ones(N), h)[1][0] = 9
    return h[0]


def einsum_view_with_dtype_is_a_copy(np):
    a = np.ones((100, 200))
    np.einsum("ij->ji", a, dtype=float)[0, 0] = 9
    return a[0, 0]


def divmod_second_output_is_not_broadcast(np):
    return np.divmod(np.ones(N), 2, out=(np.ones((2, N)), None))[1].shape


def caught_error_has_written_the_first_output(np):
    out = np.ones(N)
    failed = _outcome(lambda: np.modf(np.zeros(N), out, np.zeros(N, int))) != "ok"
    return failed, out[0]


def overlapping_window_assignment_order(np):
    b = np.zeros(N)
    np.lib.stride_tricks.sliding_window_view(b, 2, writeable=True)[:] = [1, 2]
    return b[:3]


def flip_of_0d_is_a_scalar(np):
    return isinstance(np.flip(np.ones(N)[1, ...]), real.generic)


# Memory


def fortran_zeros_are_committed(np):
    return _stays_below(np, "x = np.zeros((10**4, 10**4), order='F'); x[3, 3] = 1", 300)


def zeros_below_32_mb_are_committed(np):
    return _stays_below(
        np, "xs = [np.zeros(3 * 10**6) for _ in range(20)]\nfor x in xs: x[0] = 1", 300
    )


def add_at_commits_vast_zeros(np):
    return _stays_below(np, "x = np.zeros(10**8); np.add.at(x, [1], 1)", 300)


# Spurious errors


def copyto_with_leading_ones(np):
    return _outcome(lambda: np.copyto(np.zeros(N), np.ones((1, N))))


def nan_to_num_in_place_on_read_only_integers(np):
    return _outcome(lambda: np.nan_to_num(np.broadcast_to(np.arange(N), (2, N)), copy=False))


def squeeze_axis_0_of_0d(np):
    return _outcome(lambda: np.ones(N)[1, ...].squeeze(0))


# Missing errors


def errstate_misses_casts(np):
    big, nan, c = np.full(N, 1e300), np.full(N, np.nan), np.zeros(N, "int32")
    mask = np.arange(N) > 1
    picked = nan[mask]
    with np.errstate(all="raise"):
        return [
            _outcome(f)
            for f in (
                lambda: np.array(big, "float32"),
                lambda: np.asarray(big, "float32"),
                lambda: c.__setitem__(slice(None), nan),
                lambda: c.__setitem__(mask, picked),
            )
        ]


def warning_filter_with_a_full_message_is_ignored(np):
    a, nan, out = np.zeros(N), np.full((2, N), np.nan), []
    for text, action in [
        ("divide by zero encountered in log", lambda: np.log(a)),
        ("All-NaN", lambda: np.nanmax(nan, 0)),
        ("Mean of empty slice", lambda: np.nanmean(nan, 0)),
    ]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.filterwarnings("error", text)
            out.append(_outcome(action))
    return out
