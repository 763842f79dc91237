"""Matrix products beside NumPy, and conv2d beside PyTorch, on the default device.

    python benchmarks/products.py [NAME ...] [--device cuda] [--scale 0.1] [--json FILE]

Each time is the least of several, from recording to the finished result. A ratio above 1 means
that fuse is the faster. PyTorch runs on fuse's device if it can, with TF32 off; NumPy on the CPU.
For peers on a GPU, and sizes past its cache, use `benchmarks/gpu.py products`.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import fuse

# The call, and the shapes of its operands. `--scale` shrinks every extent over 64.
PRODUCTS: dict[str, tuple[Callable[..., Any], list[tuple[int, ...]]]] = {
    "matmul_256": (lambda xp, a, b: a @ b, [(256, 256), (256, 256)]),
    "matmul_2048": (lambda xp, a, b: a @ b, [(2048, 2048), (2048, 2048)]),
    "transposed": (lambda xp, a, b: a.T @ b, [(4096, 512), (4096, 512)]),
    "batched": (lambda xp, a, b: a @ b.mT, [(96, 256, 64), (96, 256, 64)]),
    "tiny_batched": (lambda xp, a, b: a @ b, [(200_000, 3, 3), (200_000, 3, 3)]),
    "relu_layer": (
        lambda xp, a, b, c: xp.maximum(a @ b + c, 0),
        [(4096, 256), (256, 1024), (1024,)],
    ),
    "matvec": (lambda xp, a, v: a @ v, [(4096, 4096), (4096,)]),
    "fused_matvec": (lambda xp, a, v: xp.exp(-a * a) @ v, [(4096, 4096), (4096,)]),
}

# Input, weight, and stride, padding, dilation and groups. Each is followed by a bias and a ReLU.
CONVOLUTIONS = {
    "conv_3x3": ((8, 64, 56, 56), (64, 64, 3, 3), (1, 1, 1, 1)),
    "conv_deep": ((8, 256, 14, 14), (256, 256, 3, 3), (1, 1, 1, 1)),
    "conv_1x1": ((8, 256, 28, 28), (128, 256, 1, 1), (1, 0, 1, 1)),
    "conv_strided": ((8, 64, 56, 56), (128, 64, 3, 3), (2, 1, 1, 1)),
    "conv_stem": ((8, 3, 224, 224), (64, 3, 7, 7), (2, 3, 1, 1)),
    "conv_dilated": ((8, 32, 64, 64), (32, 32, 3, 3), (1, 2, 2, 1)),
    "conv_depthwise": ((8, 64, 56, 56), (64, 1, 3, 3), (1, 1, 1, 64)),
}
Row = dict[str, Any]


def compare(name: str, ours: Callable[[], Any], peer: str, theirs: Any, seconds: float) -> Row:
    """Each engine gets its turns in a row, because idle thread pools spin for a while."""

    def finished() -> Any:
        results = ours()
        fuse.evaluate(results)
        fuse.synchronize()
        return results

    def least(run: Callable[[], Any]) -> float:
        times, end = [], time.perf_counter() + seconds
        while len(times) < 2 or time.perf_counter() < end:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        return min(times)

    results = finished()
    for got, want in zip(results, theirs()) if theirs else ():
        want = want.detach().cpu().numpy() if hasattr(want, "detach") else want
        if got.shape != want.shape or not np.allclose(
            np.asarray(got), want, 0, 1e-3 * abs(want).max()
        ):
            print(f"{name:26}DIFFERS from {peer}", flush=True)
            return {"name": name, "error": f"the result differs from that of {peer}"}
    row: Row = {"name": name, "checked": bool(theirs)}
    if os.environ.get("FUSE_SIMULATED"):  # times would say nothing about a GPU
        print(f"{name:26}ran", flush=True)
        return row
    row["seconds"] = least(finished)
    text = f"{name:26}{row['seconds'] * 1e3:10.3f} ms"
    if theirs:
        row |= {"peer": peer, "peer_seconds": least(theirs)}
        row["ratio"] = row["peer_seconds"] / row["seconds"]
        text += f"{row['peer_seconds'] * 1e3:10.3f} ms{row['ratio']:8.2f}x {peer}"
    print(text, flush=True)
    return row


def product(name: str, options: argparse.Namespace) -> list[Row]:
    call, shapes = PRODUCTS[name]
    hosts = operands(shapes, options.scale)
    arrays = list(map(fuse.asarray, hosts))
    ours, theirs = lambda: [call(fuse, *arrays)], lambda: [call(np, *hosts)]
    return [compare(name, ours, "NumPy", theirs, options.seconds)]


def convolution(name: str, options: argparse.Namespace) -> list[Row]:
    input_shape, weight_shape, settings = CONVOLUTIONS[name]
    sides = [max(8, round(n * options.scale**0.5)) for n in input_shape[2:]]
    images = max(1, round(input_shape[0] * options.scale))
    hosts = operands([(images, input_shape[1], *sides), weight_shape, weight_shape[:1]], 1)
    x, w, bias = map(fuse.asarray, hosts)
    y, pullback = fuse.vjp(lambda x, w: fuse.conv2d(x, w, None, *settings), x, w)
    hosts += operands([y.shape], 1)
    g = fuse.asarray(hosts[-1])
    peer, forward, backward = "", None, None
    if find_spec("torch"):
        torch = import_module("torch")
        torch.backends.cudnn.allow_tf32 = False
        place = "cuda" if x.device != "cpu" and torch.cuda.is_available() else "cpu"
        peer, wait = f"PyTorch ({place})", getattr(torch, place).synchronize
        tx, tw, tbias, tg = (torch.tensor(host, device=place) for host in hosts)
        leaves = [tensor.clone().requires_grad_() for tensor in (tx, tw)]
        ty = torch.conv2d(*leaves, None, *settings)

        def forward() -> Any:
            return [torch.conv2d(tx, tw, tbias, *settings).relu_(), wait()]

        def backward() -> Any:
            return [*torch.autograd.grad(ty, leaves, tg, retain_graph=True), wait()]

    def layer() -> Any:
        return [fuse.maximum(fuse.conv2d(x, w, bias, *settings), 0)]

    return [
        compare(name, layer, peer, forward, options.seconds),
        compare(f"{name} gradients", lambda: pullback(g), peer, backward, options.seconds),
    ]


def operands(shapes: list[tuple[int, ...]], scale: float) -> list[Any]:
    rng = np.random.default_rng(0)
    scaled = ([n if n <= 64 else max(16, round(n * scale)) for n in shape] for shape in shapes)
    return [rng.standard_normal(shape, np.float32) for shape in scaled]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"of {', '.join([*PRODUCTS, *CONVOLUTIONS])}")
    parser.add_argument("--device", help="in place of the default device")
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the problems")
    parser.add_argument("--seconds", type=float, default=0.25, help="of timing for each engine")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    if unknown := set(options.names) - {*PRODUCTS, *CONVOLUTIONS}:
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")
    if options.device:
        fuse.set_options(device=options.device, wait_for_compiler=True)
    device = fuse.zeros(()).device
    print(f"{'float32 on ' + device:26}{'fuse':>13}{'peer':>13}{'ratio':>9}")
    rows: list[Row] = []
    for name in options.names or [*PRODUCTS, *CONVOLUTIONS]:
        rows += (product if name in PRODUCTS else convolution)(name, options)
        if options.json:
            options.json.write_text(json.dumps({"products": rows}, indent=1))
    sys.exit(any("error" in row for row in rows))


if __name__ == "__main__":
    main()
