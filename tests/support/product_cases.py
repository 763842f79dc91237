"""Factors and references for the tests of products and convolutions."""

import numpy as np
from fuse_backends.gpu.hardware import H100
from fuse_backends.gpu.plan import Task

import fuse


def whole(*shape, dtype="float32", seed=0):
    real, imag = np.random.default_rng([seed, *shape]).integers(-3, 4, (2, *shape))
    kind = np.dtype(dtype).kind
    return np.asarray(real + 1j * imag if kind == "c" else real > 2 if kind == "b" else real, dtype)


def untouched(*shape, dtype="float32"):
    """A stored array of any size, which takes no memory because it is never read or written."""
    return fuse.asarray(np.zeros(shape, dtype), copy=False)


def task_of(y, hardware=H100):
    (kernel,) = fuse.explain(y).kernels
    return Task(kernel.code, kernel.problem, hardware)


def families(*results):
    return [kernel.code.family for kernel in fuse.explain(*results).kernels]


def by_taps(x, w, g=None, stride=1, padding=0, dilation=1, groups=1):
    """The convolution; or given its cotangent `g`, the gradients of `x` and `w`."""
    (sy, sx), (py, px), (dy, dx) = (np.broadcast_to(v, 2) for v in (stride, padding, dilation))
    padded = np.pad(x, [(0, 0), (0, 0), (py, py), (px, px)])
    images = padded.reshape(len(x), groups, -1, *padded.shape[2:])
    filters = w.reshape(groups, -1, *w.shape[1:])
    height = (padded.shape[2] - dy * (w.shape[2] - 1) - 1) // sy + 1
    width = (padded.shape[3] - dx * (w.shape[3] - 1) - 1) // sx + 1
    y = np.zeros((len(x), groups, len(w) // groups, height, width), x.dtype)
    to_images, to_filters = np.zeros_like(images), np.zeros_like(filters)
    for i, j in np.ndindex(w.shape[2:]):
        seen = np.s_[..., i * dy : i * dy + height * sy : sy, j * dx : j * dx + width * sx : sx]
        y += np.einsum("ngcyx,goc->ngoyx", images[seen], filters[..., i, j])
        if g is not None:
            to_images[seen] += np.einsum("ngoyx,goc->ngcyx", g.reshape(y.shape), filters[..., i, j])
            to_filters[..., i, j] = np.einsum("ngoyx,ngcyx->goc", g.reshape(y.shape), images[seen])
    if g is None:
        return y.reshape(len(x), len(w), height, width)
    to_x = to_images.reshape(padded.shape)[..., py : py + x.shape[2], px : px + x.shape[3]]
    return to_x, to_filters.reshape(w.shape)
