"""Random draws and low precision on the default device, as ratios to NumPy in the same run.

python benchmarks/families.py [--size N] [--json FILE]

NumPy runs on the CPU. For peers on a GPU, use `benchmarks/gpu.py families`.
"""

import argparse
import json
import timeit
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

import fuse

PIECE = 2**16  # elements that stay in cache


def hits(rng, size):
    x, y = rng.random(size), rng.random(size)
    return (x * x + y * y < 1).sum()


def option_price(xp, rng, size):
    spot = 100 * xp.exp(0.03 + 0.2 * rng.standard_normal(size))
    return (spot - 105).clip(0, None).mean()


def quantise(xp, x, dtype):
    info, blocks = ml_dtypes.finfo(dtype), x.reshape(-1, 32)
    exponent = xp.frexp(abs(blocks).max(axis=1, keepdims=True))[1] - info.maxexp
    scales = xp.ldexp(np.float32(1), xp.maximum(exponent, -127)).astype(ml_dtypes.float8_e8m0fnu)
    limit = float(info.max)
    return xp.clip(blocks / scales.astype("f4"), -limit, limit).astype(dtype), scales


def dequantise(codes, scales):
    return codes.astype("f4") * scales.astype("f4")


def round_trip(xp, x, dtype):
    return dequantise(*quantise(xp, x, dtype))


def workloads(xp, rng, host):
    size, x, half = host.size, xp.asarray(host), xp.asarray(host.astype(ml_dtypes.bfloat16))
    fp8, fp4 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn
    packed = [xp.asarray(part) for part in quantise(np, host, fp8)]

    def hits_in_pieces():
        piece = size if xp is fuse else min(PIECE, size)
        return sum(hits(rng, min(piece, size - start)) for start in range(0, size, piece))

    return {
        "Monte Carlo pi": partial(hits, rng, size),
        "Monte Carlo pi, NumPy in cache-sized pieces": hits_in_pieces,
        "Monte Carlo option price": partial(option_price, xp, rng, size),
        "uniform float64, stored": partial(rng.random, size),
        "normal float32, stored": partial(rng.standard_normal, size, np.float32),
        "integers below 6, stored": partial(rng.integers, 6, size=size),
        "bfloat16 x * x + x": lambda: half * half + half,
        "quantise to float8": partial(quantise, xp, x, fp8),
        "dequantise float8": partial(dequantise, *packed),
        "quantise to float4 and back": partial(round_trip, xp, x, fp4),
    }


def finish(work):
    results = work()
    fuse.evaluate(results)
    fuse.synchronize()
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2**24, help="elements; rounded up to 32")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    fuse.set_options(wait_for_compiler=True)
    host = np.random.default_rng(0).standard_normal(-(-max(options.size, 1) // 32) * 32, "f4")
    ours = workloads(fuse, fuse.random.philox(0), host)
    theirs = workloads(np, np.random.default_rng(0), host)
    print(f"{host.size:,} elements on {fuse.empty(0).device}\n")
    print("| workload | fuse, ms | NumPy, ms | ratio | launches |\n|---|---|---|---|---|")
    rows = []
    for name, work in ours.items():
        before = fuse.stats().launches
        got = finish(work)
        launches = fuse.stats().launches - before
        if "quantise" in name or "bfloat16" in name:  # the random streams differ from NumPy's
            pairs = zip(*(r if isinstance(r, tuple) else (r,) for r in (got, theirs[name]())))
            if any(a.tobytes() != b.tobytes() for a, b in pairs):
                print(f"| {name} | DIFFERS from NumPy | | | {launches} |")
                rows.append({"name": name, "error": "the result differs from NumPy's"})
                continue
        del got
        mine = min(timeit.repeat(partial(finish, work), number=1, repeat=7))
        numpy = min(timeit.repeat(theirs[name], number=1, repeat=3))
        print(
            f"| {name} | {mine * 1e3:.2f} | {numpy * 1e3:.1f} | {numpy / mine:.1f} | {launches} |"
        )
        rows.append({"name": name, "fuse": mine, "numpy": numpy, "launches": launches})
    if options.json:
        options.json.write_text(json.dumps({"families": rows}, indent=1))
    raise SystemExit(any("error" in row for row in rows))


if __name__ == "__main__":
    main()
