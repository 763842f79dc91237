"""Two-dimensional convolution, and its gradients. Each is one contraction, with no im2col."""

import operator
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fuse.base.contraction import Contraction
from fuse.base.layout import Shape, View, as_shape
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import together
from fuse.frontend.routing import own
from fuse.functions.creation import zeros
from fuse.functions.subscripts import multiplied
from fuse.ir.graph import Node
from fuse.recording import recorder

Pair: TypeAlias = tuple[int, int]
Affine: TypeAlias = Mapping[str, int]  # a coefficient for each letter, and the constant under ""

# Kernels hold an image's coordinates in 32 bits.
MAX_EXTENT = 2**30
OUTPUT, INPUT, WEIGHT = "conv2d", "conv2d_input_gradient", "conv2d_weight_gradient"


class Convolution(NamedTuple):
    """Three arrays, each of which follows from the other two. `name` says which is the result."""

    name: str
    input: Shape
    weight: Shape
    output: Shape
    stride: Pair
    padding: Pair  # before the first row and column; the output's shape implies the rest
    dilation: Pair
    groups: int

    def pull_back(self, cotangent: Any, left: Any, right: Any) -> tuple[Any, Any]:
        if self.name == OUTPUT:
            g = cotangent.reshape(self.output)
            return self.to_input(g, right), self.to_weight(g, left)
        if self.name == WEIGHT:
            weight = cotangent.reshape(self.weight)
            return self.to_output(right, weight), self.to_input(left, weight)
        # The input's gradient is computed for a larger image, which is its own convolution's input.
        n, g, c, rows, s, columns, t = cotangent.shape
        x = cotangent.reshape(n, g * c, rows * s, columns * t)
        padding = _phased(self)[1]
        wider = self._replace(input=x.shape, padding=padding)
        return wider.to_output(x, right), wider.to_weight(left, x)

    def to_output(self, x: Array, weight: Array) -> Array:
        return _record(self._replace(name=OUTPUT), x, weight, self.output)

    def to_weight(self, g: Array, x: Array) -> Array:
        return _record(self._replace(name=WEIGHT), g, x, self.weight)

    def to_input(self, g: Array, weight: Array) -> Array:
        if any(s > 1 and d > 1 for s, d in zip(self.stride, self.dilation)):
            # Phases need the taps to be adjacent, so the gaps become taps of zero.
            reach = [(k - 1) * d + 1 for k, d in zip(self.weight[2:], self.dilation)]
            dense = zeros((*self.weight[:2], *reach), weight.dtype, device=weight.device)
            dense[:, :, :: self.dilation[0], :: self.dilation[1]] = weight
            return self._replace(weight=dense.shape, dilation=(1, 1)).to_input(g, dense)
        (n, c, height, width), ((rows, columns), padding) = self.input, _phased(self)
        top, left = (own - phased for own, phased in zip(self.padding, padding))
        shape = (n, c, rows * self.stride[0], columns * self.stride[1])
        wider = _record(self._replace(name=INPUT), g, weight, shape)
        return wider if shape == self.input else wider[..., top : top + height, left : left + width]


def _phased(conv: Convolution) -> tuple[Shape, Pair]:
    """The input in cells of a stride each: how many cover it, and the padding before those."""
    sides = list(zip(conv.input[2:], conv.stride, conv.padding))
    cells = tuple(-(-(extent + p % s) // s) for extent, s, p in sides)
    top, left = (p - p % s for _, s, p in sides)
    return cells, (top, left)


@lru_cache(maxsize=256)
def _contraction(conv: Convolution) -> tuple[Shape, Contraction]:
    """Letters: n, image; g, group; o and c, channels out and in; y and x, pixel; i and j, tap."""
    (sy, sx), (dy, dx), (top, left) = conv.stride, conv.dilation, conv.padding
    extents = dict(zip("noyx", conv.output)) | dict(zip("cij", conv.weight[1:]), g=conv.groups)
    extents["o"] //= conv.groups
    channel_out: Affine = {"g": extents["o"], "o": 1}
    x: list[Affine] = [
        {"n": 1},
        {"g": extents["c"], "c": 1},
        {"y": sy, "i": dy, "": -top},
        {"x": sx, "j": dx, "": -left},
    ]
    weight: list[Affine] = [channel_out, {"c": 1}, {"i": 1}, {"j": 1}]
    output: list[Affine] = [{"n": 1}, channel_out, {"y": 1}, {"x": 1}]
    if conv.name == OUTPUT:
        kept, summed, factors = "ngoyx", "cij", (x, weight)
    elif conv.name == WEIGHT:
        kept, summed, factors = "gocij", "nyx", (output, x)
    else:
        # Within a cell, each phase p and q meets every stride-th tap, so nothing is divided.
        cells, (top, left) = _phased(conv)
        extents |= dict(zip("yx", cells), p=sy, q=sx)
        extents |= {"i": -(-extents["i"] // sy), "j": -(-extents["j"] // sx)}
        output[2:] = {"y": 1, "i": -dy, "": top // sy}, {"x": 1, "j": -dx, "": left // sx}
        weight[2:] = {"i": sy, "p": 1}, {"j": sx, "q": 1}
        kept, summed, factors = "ngcypxq", "oij", (output, weight)
    letters = kept + "".join(letter for letter in summed if extents[letter] > 1)
    space = tuple(extents[letter] for letter in letters)

    def coordinate(affine: Affine) -> View:
        strides = (affine.get(letter, 0) * (extents[letter] > 1) for letter in letters)
        return View(space, tuple(strides), affine.get("", 0))

    coordinates = tuple(tuple(map(coordinate, factor)) for factor in factors)
    return space[: len(kept)], Contraction(space[len(kept) :], coordinates, conv)


def _record(conv: Convolution, left: Array, right: Array, shape: Shape) -> Array:
    node: Node = multiplied(left._read(), right._read(), *_contraction(conv))
    return Array._new(recorder.finish_as(node, shape))


def _pair(name: str, value: Any, least: int) -> Pair:
    try:
        first, second = map(operator.index, value if np.iterable(value) else (value, value))
    except (TypeError, ValueError):
        raise TypeError(f"conv2d: {name} must be an integer or two, not {value!r}") from None
    if not least <= min(first, second) <= max(first, second) < MAX_EXTENT:
        raise ValueError(f"conv2d: {name} must be from {least} to 2**30, not {value!r}")
    return first, second


def _checked(
    x: Shape, weight: Shape, stride: Any, padding: Any, dilation: Any, groups: Any
) -> Convolution:
    if len(x) != 4 or len(weight) != 4:
        raise ValueError(
            "conv2d takes an input of (images, channels, height, width) and a weight of "
            f"(channels out, channels in a group, height, width), not {x} and {weight}"
        )
    if not isinstance(groups, int | np.integer):
        raise TypeError(f"conv2d: groups must be an integer, not {groups!r}")
    if groups < 1 or weight[0] % groups:
        raise ValueError(
            f"conv2d: groups is {groups}, but must be positive and divide the weight's "
            f"{weight[0]} output channels"
        )
    if x[1] != weight[1] * groups:
        raise ValueError(
            f"conv2d: a weight of shape {weight} with groups={groups} needs an input with "
            f"{weight[1] * groups} channels, not {x[1]}"
        )
    stride, dilation = _pair("stride", stride, 1), _pair("dilation", dilation, 1)
    reach = tuple((taps - 1) * step + 1 for taps, step in zip(weight[2:], dilation))
    if not isinstance(padding, str):
        added = [2 * each for each in _pair("padding", padding, 0)]
    elif padding == "valid" or (padding == "same" and stride == (1, 1)):
        added = [(extent - 1) * (padding == "same") for extent in reach]
    else:
        raise ValueError(
            f"conv2d: padding takes numbers, 'valid', or 'same' with a stride of 1, not {padding!r}"
        )
    padded = tuple(extent + more for extent, more in zip(x[2:], added))
    if 0 in weight[2:] or any(a < b for a, b in zip(padded, reach)):
        raise ValueError(
            f"conv2d: the weight, which spans {reach}, is empty or does not fit in the padded "
            f"input of {padded}"
        )
    if max(padded) >= MAX_EXTENT:
        raise ValueError(f"conv2d: the padded input is {padded}, and sides must be below 2**30")
    sides = [(a - b) // step + 1 for a, b, step in zip(padded, reach, stride)]
    output = as_shape((x[0], weight[0], *sides))
    before = added[0] // 2, added[1] // 2
    return Convolution(OUTPUT, x, weight, output, stride, before, dilation, int(groups))


@own
def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: int | Pair = 1,
    padding: int | Pair | str = 0,
    dilation: int | Pair = 1,
    groups: int = 1,
) -> Array:
    """The cross-correlation of NCHW images with a bank of filters, as in PyTorch's `conv2d`.

    `weight` is (channels out, channels in a group, height, width), and `bias` has a value for each
    channel out. `padding` is with zeros, and may be "valid" or "same". One image may come without
    its leading axis. Elementwise work on the result runs in the same kernel.
    """
    x, w, *added = together((input, weight) if bias is None else (input, weight, bias))
    if x.ndim == 3 and w.ndim == 4:
        return conv2d(x[None], w, bias, stride, padding, dilation, groups)[0]  # type: ignore[no-any-return]
    conv = _checked(x.shape, w.shape, stride, padding, dilation, groups)
    if added and added[0].shape != w.shape[:1]:
        raise ValueError(f"conv2d: bias must have shape {w.shape[:1]}, not {added[0].shape}")
    nodes = [array._read() for array in (x, w, *added)]
    device, dtype = recorder.device_of(nodes), recorder.common_type(*nodes)
    if x.size and w.size:
        x, w = (Array._new(recorder.convert(node, dtype)) for node in nodes[:2])
        result = conv.to_output(x, w)
    else:
        result = zeros(conv.output, dtype, device=device.name)
    return result + added[0][:, None, None] if added else result
