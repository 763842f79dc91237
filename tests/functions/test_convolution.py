"""conv2d and its gradients, beside a loop over taps in NumPy, and beside PyTorch."""

import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from checks import assert_same, counted
from product_cases import by_taps, families, whole

import fuse

NUMPY = {"min_kernel_size": 2**62}


def random_case(seed):
    def draw(low, high, count=2):
        return tuple(rng.integers(low, high + 1, count).tolist())

    rng = np.random.default_rng(seed)
    n, groups, channels, filters = draw(1, 3, 4)
    taps, stride, padding, dilation = draw(1, 4), draw(1, 3), draw(0, 3), draw(1, 2)
    sides = [
        max((k - 1) * d + 1 - 2 * p, 1) + e
        for k, d, p, e in zip(taps, dilation, padding, draw(0, 9))
    ]
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return (n, groups * channels, *sides), (groups * filters, channels, *taps), options


def check(input_shape, weight_shape, options):
    x, w = whole(*input_shape), whole(*weight_shape, seed=1)
    with counted() as moved:
        y, pullback = fuse.vjp(lambda x, w: fuse.conv2d(x, w, **options), x, w)
        assert_same(y, by_taps(x, w, **options), atol=1e-9)
        g = whole(*y.shape, seed=2)
        assert_same(pullback(g), by_taps(x, w, g, **options), atol=1e-9)
    assert moved.fallbacks == 0


@pytest.mark.parametrize(
    "case",
    [
        ((2, 5, 9, 19), (6, 5, 3, 3), {"padding": 1}),
        ((2, 8, 10, 37), (10, 4, 3, 2), {"stride": 2, "padding": (2, 1), "groups": 2}),
        ((1, 3, 12, 11), (3, 1, 3, 3), {"dilation": (2, 3), "padding": 2, "groups": 3}),
    ],
    ids=["same", "strided groups", "dilated depthwise"],
)
def test_kernels_match_numpy(case):
    check(*case)


@pytest.mark.large
@pytest.mark.parametrize(
    "case",
    [
        ((3, 40, 21, 23), (150, 40, 3, 3), {"padding": 1}),
        ((9, 3, 70, 71), (8, 3, 7, 7), {"stride": 2, "padding": 3}),
        ((2, 37, 20, 41), (74, 1, 3, 3), {"padding": 1, "groups": 37}),
    ],
    ids=["many blocks", "split gradient", "depthwise"],
)
def test_large_kernels_match_numpy(case):
    check(*case)


@pytest.mark.cpu
def test_small_arrays_need_no_kernel():
    with fuse.options(**NUMPY), counted() as moved:
        for seed in range(60):
            check(*random_case(seed))
    assert moved.launches == 0


def test_bias_and_activation_are_part_of_the_launch():
    x, w, bias = whole(1, 9, 7, 4), whole(8, 2, 3, 3), whole(8)
    images = fuse.asarray(x).transpose(0, 3, 1, 2)  # read where it lies
    y = fuse.maximum(fuse.conv2d(images, w, bias, padding="same", groups=2), 0)
    assert families(y) == ["product"]
    want = by_taps(x.transpose(0, 3, 1, 2), w, padding=1, groups=2) + bias[:, None, None]
    with counted() as moved:
        assert_same(y, np.maximum(want, 0), atol=1e-9)
    assert moved.launches == 1


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["int16", "float64", "complex64"])
def test_other_types(dtype):
    x, w = whole(1, 2, 9, 19, dtype=dtype), whole(5, 2, 3, 3, dtype=dtype)
    assert_same(fuse.conv2d(x[0], w, None, 2, 1), by_taps(x, w, stride=2, padding=1)[0], atol=1e-9)


def test_what_lies_beside_the_input_is_never_used():
    frame = np.full((2, 5, 11, 21), np.nan, "float32")
    x, w = whole(2, 5, 9, 19), whole(6, 5, 3, 3)
    frame[..., 1:-1, 1:-1] = x
    y = fuse.conv2d(fuse.asarray(frame)[..., 1:-1, 1:-1], w, padding=1)
    assert_same(y, by_taps(x, w, padding=1), atol=1e-9)


@pytest.mark.cpu
def test_no_im2col_is_stored_and_threads_change_no_bit(monkeypatch):
    rng = np.random.default_rng(0)
    x, w = (fuse.asarray(rng.random(s, "float32")) for s in ((4, 16, 200, 200), (6, 16, 5, 5)))
    with fuse.options(threads=1):
        alone = np.asarray(fuse.conv2d(x, w, padding=2))
    sizes, allocate = [], x._device.allocate
    monkeypatch.setattr(x._device, "allocate", lambda n: sizes.append(n) or allocate(n))
    tracemalloc.start()
    with fuse.options(threads=4):
        shared = np.asarray(fuse.conv2d(x, w, padding=2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert alone.nbytes < sum(sizes) + peak < x.nbytes
    assert_same(shared, alone)


@pytest.mark.cpu
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_values_and_two_orders_of_gradient_match_pytorch():
    torch = pytest.importorskip("torch")
    cases = [*map(random_case, range(100, 115)), ((2, 2, 6, 7), (3, 2, 2, 4), {"padding": "same"})]
    for input_shape, weight_shape, options in cases:
        rng = np.random.default_rng(0)
        values = [rng.normal(size=s) for s in (input_shape, weight_shape, weight_shape[:1])]
        tensors = [torch.tensor(value, requires_grad=True) for value in values]
        y = torch.nn.functional.conv2d(*tensors, **options)
        first = torch.autograd.grad(y.sin().sum(), tensors, create_graph=True)
        second = torch.autograd.grad(sum((g * g).sum() for g in first), tensors)

        gradient = fuse.grad(lambda a, o=options: fuse.sin(fuse.conv2d(*a, **o)).sum())
        again = fuse.grad(lambda a, f=gradient: sum((g * g).sum() for g in f(a)))
        with fuse.options(**NUMPY):
            got = [fuse.conv2d(*values, **options), *gradient(values), *again(values)]
            assert_same(got, [t.detach().numpy() for t in (y, *first, *second)], 1e-9, 1e-9)


@pytest.mark.cpu
def test_the_example_network_learns():
    example = runpy.run_path(Path(__file__).parents[2] / "docs/train_network.py")
    with fuse.options(**NUMPY), counted() as moved:
        assert example["train"]() >= 0.95
    assert moved.fallbacks == 0


@pytest.mark.cpu
def test_empty_arrays():
    with fuse.options(**NUMPY):
        assert fuse.conv2d(np.ones((0, 2, 5, 5)), np.ones((3, 2, 2, 2))).shape == (0, 3, 4, 4)
        y = fuse.conv2d(np.ones((1, 0, 2, 2)), np.ones((1, 0, 2, 2)), [7.0])
        assert_same(y, np.full((1, 1, 1, 1), 7.0))


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"input": np.ones((5, 5))}, ValueError, "images, channels, height, width"),
        ({"input": np.ones((1, 3, 5, 5))}, ValueError, "4 channels, not 3"),
        ({"input": np.full((1, 4, 5, 5), "a")}, TypeError, "convert the text"),
        ({"weight": np.ones((6, 4, 0, 3))}, ValueError, "is empty"),
        ({"bias": np.ones(4)}, ValueError, r"bias must have shape \(6,\)"),
        ({"groups": 4}, ValueError, "divide the weight's 6 output channels"),
        ({"groups": 0}, ValueError, "must be positive"),
        ({"groups": 1.0}, TypeError, "groups must be an integer"),
        ({"stride": 0}, ValueError, "stride must be from 1"),
        ({"stride": (1, 1, 1)}, TypeError, "an integer or two"),
        ({"dilation": 1.5}, TypeError, "an integer or two"),
        ({"dilation": 3}, ValueError, "does not fit"),
        ({"padding": -1}, ValueError, "padding must be from 0"),
        ({"padding": 2**29}, ValueError, "sides must be below"),
        ({"padding": "full"}, ValueError, "'valid', or 'same'"),
        ({"padding": "same", "stride": 2}, ValueError, "with a stride of 1"),
    ],
)
def test_errors_come_when_recorded(changes, error, message):
    with pytest.raises(error, match=message):
        fuse.conv2d(**{"input": np.ones((1, 4, 5, 5)), "weight": np.ones((6, 4, 3, 3))} | changes)
