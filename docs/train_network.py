"""Trains a small convolutional network to tell four shapes apart in noisy images that it draws.

    python docs/train_network.py

It reaches 95% or better on images that it has not seen, where guessing gets 25%.
"""

from typing import Any

import numpy as np

import fuse

SHAPES = ("disc", "ring", "cross", "square")
SIDE, BATCH, STEPS, RATE = 16, 64, 100, 0.01

Weights = dict[str, Any]


def draw(rng: np.random.Generator, count: int) -> tuple[Any, Any]:
    """Images of shapes of random size and place, and which shape each is."""
    labels = rng.integers(len(SHAPES), size=count)
    centres = rng.uniform(6, SIDE - 7, (2, count, 1, 1))
    y, x = abs(np.indices((SIDE, SIDE))[:, None] - centres)
    size = rng.uniform(3.5, 5.5, (count, 1, 1))
    round_, boxy = np.hypot(x, y), np.maximum(x, y)
    masks = [
        round_ < size,
        abs(round_ - size) < 0.8,
        (np.minimum(x, y) < 0.8) & (boxy < size),
        abs(boxy - size) < 0.8,
    ]
    images = np.choose(labels[:, None, None], masks) + rng.normal(0, 0.2, (count, SIDE, SIDE))
    return images[:, None].astype(np.float32), labels


def initial(rng: np.random.Generator) -> Weights:
    shapes = {"first": (8, 1, 3, 3), "second": (16, 8, 3, 3), "last": (len(SHAPES), 16 * 4 * 4)}
    weights = {}
    for name, shape in shapes.items():
        weights[name] = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        weights[f"{name} bias"] = np.zeros(shape[0])
    return {name: fuse.asarray(value, "float32") for name, value in weights.items()}


def scores(w: Weights, x: Any) -> Any:
    """Each layer, with its bias and ReLU, is one kernel."""
    x = fuse.maximum(fuse.conv2d(x, w["first"], w["first bias"], stride=2, padding=1), 0)
    x = fuse.maximum(fuse.conv2d(x, w["second"], w["second bias"], stride=2, padding=1), 0)
    return x.reshape(len(x), -1) @ w["last"].T + w["last bias"]


def loss(w: Weights, images: Any, labels: Any) -> Any:
    z = scores(w, images)
    wanted = fuse.asarray(labels)[:, None] == fuse.arange(len(SHAPES))
    return (fuse.special.logsumexp(z, axis=1) - (z * wanted).sum(axis=1)).mean()


def train(seed: int = 0) -> float:
    """Adam on fresh images at every step. Returns the accuracy on 1,000 more."""
    rng = np.random.default_rng(seed)
    w = initial(rng)
    mean, square = ({name: fuse.zeros_like(v) for name, v in w.items()} for _ in range(2))
    for step in range(1, STEPS + 1):
        value, gradients = fuse.value_and_grad(loss)(w, *draw(rng, BATCH))
        for name, g in gradients.items():
            mean[name] = 0.9 * mean[name] + 0.1 * g
            square[name] = 0.99 * square[name] + 0.01 * g * g
            spread = fuse.sqrt(square[name] / (1 - 0.99**step)) + 1e-8
            w[name] = w[name] - RATE / (1 - 0.9**step) * mean[name] / spread
        fuse.evaluate(value, w, mean, square)
        if step % 25 == 0:
            print(f"step {step}: loss {float(value):.3f}")
    images, labels = draw(rng, 1000)
    return float((scores(w, images).argmax(axis=1) == labels).mean())


if __name__ == "__main__":
    print(f"accuracy on new images: {train():.1%}")
