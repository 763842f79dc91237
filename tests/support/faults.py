"""Programs that tempt a lazy array to a silent wrong answer, a crash, or to hoard memory.

Each takes the namespace, numpy or fuse, and must return the same values (floats to 1e-6) at the
default settings and with min_kernel_size=0. Those in MAY_REFUSE may instead raise an error that
names the cause, before anything is changed.
"""

import ctypes
import multiprocessing
import subprocess
import sys
import threading

import numpy as real

MAY_REFUSE = {
    "fused_function_shuffles_rows",
    "gradient_through_numpy_accumulator",
    "gradient_through_polynomial_class",
    "fused_overlapping_byte_swapped_arguments",
    "fused_method_updates_its_attribute",
}


def _gradient(np, f, x):
    """fuse.grad, or central differences of the same program in NumPy."""
    x = real.array(x, float)
    if hasattr(np, "grad"):
        return np.grad(f)(np.asarray(x))
    steps = 1e-6 * real.eye(x.size)
    return real.array([(f(x + h) - f(x - h)) / 2e-6 for h in steps])


def _derivative(np, f, t, order):
    """Nested fuse.grad, or the derivative of a polynomial fitted near `t`."""
    if hasattr(np, "grad"):
        for _ in range(order):
            f = np.grad(f)
        return f(np.asarray(t))
    return real.polynomial.Chebyshev.interpolate(real.vectorize(f), 12, (t - 0.2, t + 0.2)).deriv(
        order
    )(t)


def _fused(np):
    return getattr(np, "fused", lambda function: function)


def _in_threads(function, count):
    threads = [threading.Thread(target=function, args=(k,)) for k in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _child(np, code):
    """The exit status and output of `code` in a process of its own."""
    done = subprocess.run(
        [sys.executable, "-c", f"import {np.__name__} as np\n{code}"],
        capture_output=True,
        text=True,
        timeout=120,
    )
    return done.returncode, done.stdout.strip()


def _stays_below(np, code, megabytes):
    peak = "next(int(s.split()[1]) for s in open('/proc/self/status') if s.startswith('VmHWM'))"
    return int(_child(np, f"{code}\nprint({peak} // 1024)")[1]) < megabytes


# Writes and earlier values


def write_after_recording(np):
    """NumPy gives [2, 3, 4] and [1, 2, 3]."""
    a, b = np.asarray([1.0, 2, 3]), np.asarray([1.0, 2, 3])
    pending, kept = a + 1, b.copy()
    a[0] = 100
    b[:2] = 0
    return pending, kept


def scipy_overwrites_the_original_of_a_copy(np):
    """NumPy: b is still [1, 2]."""
    import scipy.linalg

    b = np.asarray([1.0, 2.0])
    scipy.linalg.solve(np.asarray([[4.0, 1.0], [2.0, 3.0]]), b.copy(), overwrite_b=True)
    return b


def overwrite_b_changes_an_earlier_result(np):
    """NumPy gives twos: `doubled` was computed before the solve."""
    from scipy.linalg import solve_banded

    x = np.asarray(real.ones(40_000))
    doubled = x * 2
    solve_banded((1, 1), real.ones((3, 40_000)) * [[1], [4], [1]], x, overwrite_b=True)
    return doubled[:3]


def add_at_on_a_snapshot_changes_an_earlier_result(np):
    """NumPy: [1, 1, 1]."""
    a = np.zeros(3)
    snapshot, b = real.asarray(a), a + 1
    real.add.at(snapshot, [0], 1)
    return b


def evaluated_value_stays_in_shared_memory(np):
    """NumPy: [2, 2, 2]."""
    host = real.ones(20000)
    a = np.asarray(host, copy=False)
    w = a + 1
    np.copyto(a, w)  # or a[:] = w[:]
    if np is not real:
        np.evaluate(w)
    host[:] = 0
    return w[:3]


def second_ctypes_call_changes_earlier_results(np):
    """NumPy: [4, 8, 12]."""
    a, log = np.zeros(4, "uint8"), []
    for k in (1, 2, 3):
        ctypes.memset(a.ctypes.data, k, 4)
        log.append(a.sum())
    return log


def fallback_adopts_memory_that_another_object_owns(np):
    """NumPy: [True, True, False]."""
    masked = real.ma.array([1, 2, 3], mask=[0, 0, 1])
    valid = ~np.ma.getmask(masked)
    masked[0] = real.ma.masked
    return valid


def first_of_two_outs_is_lost(np):
    """NumPy: [0.946, 0.337]."""
    import scipy.special

    a = np.asarray(real.zeros((2, 4)))
    pending = np.broadcast_to(a[1], (3, 4)) + 1  # noqa: F841
    scipy.special.sici(np.ones(4), out=(a[0], a[1]))
    return a[:, 0]


def ndenumerate_misses_writes(np):
    """NumPy: [1, 2, 3, 4, 5]."""
    a = np.ones(5)
    for (i,), value in np.ndenumerate(a):
        if i < 4:
            a[i + 1] += value
    return a


def fallback_runs_a_writing_callback_again(np):
    """NumPy: [[1.637, 1.270], [1.041, 1.017]]."""
    rng = real.random.default_rng(0)

    def jitter(row):
        row += rng.random(2)
        return row

    return np.apply_along_axis(jitter, 1, np.ones((2, 2)))


def caught_index_error_destroys_the_target(np):
    """NumPy: [0, 1, 2, 3, 4]."""
    a = np.arange(5.0)
    try:
        a[a > 2] = a[np.asarray([1, 9])]
        float(a[0])
    except IndexError:
        pass
    return a


def blas_update_in_place_is_lost(np):
    """NumPy: [3, 3, 3]."""
    from scipy.linalg.blas import daxpy

    y = np.ones(3)
    daxpy(np.ones(3), y, a=2.0)
    return y.tolist()


def einsum_accumulates_in_the_type_of_out(np):
    """NumPy: [30000, 30000]."""
    pixels, energy = np.full((2, 3), 100, "uint8"), np.zeros(2, "int64")
    np.einsum("ij,ij->i", pixels, pixels, out=energy)
    return energy.tolist()


# Views that were copies


def frombuffer_writes_to_shared_memory(np):
    """NumPy writes the threes to the buffer."""
    raw = multiprocessing.RawArray("d", 4)
    np.frombuffer(raw)[:] = 3
    return list(raw)


def view_functions_on_a_numpy_array_lose_writes(np):
    """NumPy: all ones."""
    a = real.zeros((2, 2))
    np.ravel(a)[:] = 1
    return a


def nan_to_num_in_place_on_a_numpy_array(np):
    """NumPy: [1, 0]."""
    a = real.array([1, real.nan])
    np.nan_to_num(a, copy=False)
    return a


def require_writeable_is_the_same_array(np):
    """NumPy gives [9, 1, 2]."""
    a = np.arange(3.0)
    np.require(a, requirements="W")[0] = 9
    return a


# Memory order and byte order


def fortran_order_is_dropped_and_a_write_lost(np):
    """NumPy: [[0, 2, 4], [1, 3, 5]]."""
    b = np.zeros_like(np.zeros((2, 3), order="F"))
    b.ravel(order="F")[:] = np.arange(6)
    return b


def ravel_of_a_transposed_result_writes_through(np):
    """NumPy: all twos, since that ravel is a copy."""
    b = np.ones((2, 3)).T * 2
    flat = b.ravel()
    flat -= 1
    return b


def big_endian_array_bytes(np):
    """NumPy gives 00 01 00 02."""
    return np.array([1, 2], dtype=">u2").tobytes()


# Threads


def threads_lose_writes_by_disjoint_masks(np):
    """NumPy: 0 elements are left unwritten. (A race.)"""
    n, lost = 1_000_000, 0
    labels = np.arange(n) % 4
    for _ in range(10):
        a = np.zeros(n)

        def work(k):
            a[labels == k] = np.sqrt(np.arange(n // 4) + 1.0)
            float(a.max())

        _in_threads(work, 4)
        lost += int((a == 0).sum())
    return lost


def threads_lose_writes_by_out_to_disjoint_rows(np):
    """NumPy: 0 rows are left untransformed. (A race.)"""
    host, lost = real.random.default_rng(0).random((16, 1 << 16)) + 0j, 0
    for _ in range(10):
        a = np.array(host)

        def work(k):
            for i in range(k, 16, 2):
                np.fft.fft(a[i], out=a[i])

        _in_threads(work, 2)
        lost += int((real.array(a) == host).all(1).sum())
    return lost


def fused_in_threads_on_private_arrays(np):
    """NumPy: 0 wrong calls. (A race; the short switch interval only makes it quicker to see.)"""

    @_fused(np)
    def step(u):
        old = u * 1
        u += 1
        return u - old

    wrong, interval = [], sys.getswitchinterval()

    def work(k):
        u = real.zeros(20000)
        for _ in range(8000):
            if wrong or (step(u) != 1).any():
                return wrong.append(k)

    sys.setswitchinterval(1e-6)
    try:
        _in_threads(work, 4)
    finally:
        sys.setswitchinterval(interval)
    return min(len(wrong), 1)


# The decorator


def fused_reverts_a_dict_changed_through_another_name(np):
    """NumPy: 1."""
    state = {"u": real.ones(3), "step": 0}

    @_fused(np)
    def f(s):
        state["step"] += 1
        return s["u"] * 2

    f(state)
    return state["step"]


def fused_drops_container_changes_on_an_exception(np):
    """NumPy: 1."""

    @_fused(np)
    def f(s):
        s["n"] = 1
        raise StopIteration

    state = {"u": real.ones(2), "n": 0}
    try:
        f(state)
    except StopIteration:
        return state["n"]


def fused_generator_reads_later_values(np):
    """NumPy: [2, 2], then [4, 4]."""

    @_fused(np)
    def f(x):
        for _ in range(2):
            yield x * 2

    a, out = real.ones(2), []
    for y in f(a):
        out.append(y)
        a += 1
    return out


def fused_method_updates_its_attribute(np):
    """NumPy gives [0, 2, 4]."""

    class Model:
        u = real.arange(3.0)

        @_fused(np)
        def step(self, u):
            doubled = u * 2
            self.u += 1
            return doubled

    return Model().step(Model.u)


def fused_overlapping_byte_swapped_arguments(np):
    """NumPy: [1, 2, 2, 1]."""

    @_fused(np)
    def f(a, b):
        a += 1
        b += 1

    x = real.zeros(4, ">f8")
    f(x[1:], x[:-1])
    return x.astype(float)


def fused_function_shuffles_rows(np):
    """NumPy keeps every row of the caller's array."""
    m = real.arange(12.0).reshape(6, 2)
    _fused(np)(lambda a: real.random.default_rng(0).shuffle(a))(m)
    return real.sort(m[:, 0])


# Gradients


def gradient_through_fused_helper(np):
    """The gradient of sum(sin(x) * x) is x cos x + sin x."""
    helper = _fused(np)(lambda a, c: np.sin(a) * c)
    return _gradient(np, lambda x: (helper(x, real.ones(2)) * x).sum(), [0.5, 1.5])


def gradient_through_numpy_accumulator(np):
    """The gradient of sum(x**3) is [0.75, 6.75]."""

    def f(x):
        total = real.zeros(2)
        total += x * x
        return (total * x).sum()

    return _gradient(np, f, [0.5, 1.5])


def gradient_of_pad_value(np):
    """The gradient is [3, 1]."""
    return _gradient(np, lambda x: np.pad(x, 1, constant_values=x[0]).sum(), [0.5, 1.5])


def gradient_through_flat(np):
    """The gradient is [2.5, 0.5]."""
    return _gradient(np, lambda x: np.sum(x.flat) * x[0], [0.5, 1.5])


def gradient_through_polynomial_class(np):
    """The gradient is [6, 11]."""
    return _gradient(
        np, lambda x: np.polynomial.Polynomial([1.0, 2, 3])(x).sum() + x[0], [0.5, 1.5]
    )


def gradient_of_linspace_end(np):
    """The gradient is [2]."""
    return _gradient(np, lambda x: np.linspace(0, x[0], 4).sum(), [1.5])


def second_derivative_of_sinc_at_zero(np):
    """It is -pi**2 / 3."""
    return _derivative(np, np.sinc, 0.0, 2)


def second_derivative_of_cumprod_with_two_zeros(np):
    """t + t**2 + t**2 (t + 1) has second derivative 4 at 0."""
    return _derivative(np, lambda t: np.cumprod(np.stack([t, t, t + 1])).sum(), 0.0, 2)


def gradient_of_guarded_divide(np):
    """The gradient is [0.5, 0]: NumPy never divides where `where=` is false."""
    d = np.array([2.0, 0])
    return _gradient(np, lambda x: np.divide(x, d, out=np.zeros(2), where=d != 0).sum(), [0.5, 1.5])


# Other libraries' arrays as operands


def mean_of_series_skips_missing(np):
    """NumPy defers to pandas: 2, 4 and 3."""
    import pandas

    s = pandas.Series([1.0, None, 3])
    return np.mean(s), np.sum(s), np.max(s)


def round_of_series_keeps_labels(np):
    """NumPy keeps the labels, so the sum aligns: [12, 21.3]."""
    import pandas

    s = pandas.Series([1.26, 2.0], [1, 0])
    return (np.round(s, 1) + pandas.Series([10.0, 20], [0, 1])).to_numpy()


def matrix_times_array_is_a_product(np):
    """NumPy gives [[7, 10], [15, 22]]."""
    return np.matrix([[1.0, 2], [3, 4]]) * np.array([[1.0, 2], [3, 4]])


# Checks that were skipped


def errstate_raises(np):
    """NumPy raises FloatingPointError."""
    try:
        with np.errstate(divide="raise"):
            (1 / np.arange(3.0)).tolist()
    except FloatingPointError:
        return "raised"
    return "quiet"


def nan_scalar_into_integer_element_raises(np):
    """NumPy raises ValueError."""
    a = np.arange(3)
    try:
        a[0] = np.array([np.nan]).sum()
    except ValueError:
        return "raised"
    return "stored"


def flat_compares_elementwise(np):
    """NumPy gives [False, True, False]."""
    return np.arange(3).flat == 1


# Memory


def log_of_probes_keeps_every_state(np):
    """NumPy: True, a peak below 400 MB."""
    return _stays_below(
        np,
        """
u, log = np.random.default_rng(0).random(10**6), []
for _ in range(100):
    u[1:-1] = 0.5 * (u[2:] + u[:-2])
    log.append(u[[5, 77, 901]])""",
        400,
    )


def log_of_selections_keeps_every_input(np):
    """NumPy: True, a peak below 400 MB."""
    return _stays_below(
        np,
        """
rng, log = np.random.default_rng(0), []
for _ in range(100):
    x = rng.random(10**6)
    log.append(x[x > 0.99999])""",
        400,
    )


def write_to_shared_memory_expands_a_sliding_window(np):
    """NumPy: True, a peak below 400 MB."""
    return _stays_below(
        np,
        """
import numpy
x = np.asarray(numpy.ones(100_000), copy=False)  # or an argument of a fused function
means = np.lib.stride_tricks.sliding_window_view(x, 1000).mean(1)
x[0] = 0""",
        400,
    )


def grad_in_one_thread_hoards_anothers_arrays(np):
    """NumPy: True, a peak below 400 MB."""
    return _stays_below(
        np,
        """
import fuse, threading
inside, done = threading.Event(), threading.Event()
def loss(w):
    inside.set(), done.wait()
    return w.sum()
threading.Thread(target=fuse.grad(loss), args=(fuse.ones(3),)).start()
inside.wait()
u = np.random.default_rng(0).random(10**6)
for _ in range(100):
    u[1:-1] = 0.5 * (u[2:] + u[:-2])
done.set()""",
        400,
    )


def growing_array_keeps_every_outgrown_block(np):
    """NumPy: True, a peak below 400 MB."""
    return _stays_below(
        np,
        """
rng, table = np.random.default_rng(0), np.zeros((0, 250_000))
for _ in range(40):
    table = np.concatenate([table, rng.random((1, 250_000))])
    float(table.max())""",
        400,
    )


def one_write_commits_all_of_a_large_zeros(np):
    """NumPy: True, a peak below 400 MB."""
    return _stays_below(
        np,
        """
counts = np.zeros(10**8)
counts[5] = 1
float(counts[5])""",
        400,
    )


# Crashes


def defined_op_runs_on_elements_that_a_mask_left_out(np):
    """NumPy: exit status 0, and [0 1 1 3 4 2]."""
    return _child(
        np,
        """
divide = np.floor_divide
if hasattr(np, "define_op"):
    divide = np.define_op("div", "x / y", "x y", dtypes="int64")
a = np.arange(6)
b = a % 3
m = b != 0
a[m] = divide(a[m], b[m])
print(a)""",
    )


def torch_tensor_of_a_reversed_view_aborts(np):
    """NumPy: exit status 0, after a ValueError."""
    return _child(
        np,
        """
import torch
try:
    torch.tensor(np.arange(3.0)[::-1])
except ValueError:
    pass""",
    )


def long_chain_of_reshapes_overflows_the_stack(np):
    """NumPy: 3, since eight perfect shuffles restore a deck."""
    deck = np.arange(52)
    for _ in range(1000):
        deck = deck.reshape(2, 26).T.ravel()
    return deck[3]
