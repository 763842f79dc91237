"""Time kernels, whole programs, products and random numbers on a GPU, under fuse and its peers.

    python benchmarks/gpu.py [ROW or SUITE ...] [--device rocm] [--engines fuse cupy] [--json FILE]

Each result is checked against NumPy's before it is timed, and is printed and saved as it comes. The
exit status is 1 if fuse failed or missed a target, 2 if a target was not measured, and else 0.
Under the simulator, answers are checked and every time is thrown away.
"""

import argparse
import json
import platform
import sys
import time
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
from cpu import figure, table
from gpu_engines import ENGINES
from gpu_suites import CASES, SCALE, SUITES
from gpu_targets import TARGETS, Facts, Row, judge, lead, seconds, share_of_copy
from gpu_workers import SIMULATED, measure

import fuse
from fuse.base.backend import load_backend
from fuse.base.placement import get_device

PACKAGES = ("fuse", "numpy", "cuda-bindings", "hip-python", "cupy", "torch", "triton", "jax")
KINDS = {"kernel_seconds": "kernel time", "call_seconds": "whole call"}


class Results:
    """All that is known so far. The file is whole at every moment."""

    def __init__(self, heading: Facts, path: Path | None) -> None:
        self.heading, self.path = heading, path
        self.rows: dict[str, Row] = {}

    def add(self, name: str, engine: str, facts: Facts) -> None:
        row = self.rows.setdefault(name, {})
        row.setdefault(engine, {}).update(facts)
        if "error" in facts:
            print(f"{name}, {engine}: {facts['error']}", flush=True)
        elif times := [f"{KINDS[k]} {figure(facts[k], 1e6)} µs" for k in KINDS if k in facts]:
            print(f"{name}, {engine}: {', '.join(times)}", flush=True)
        self.save()
        if "norms" in facts and not norms_agree(row):
            error = "its results differ from a peer's at the full size"
            self.add(name, "fuse", {"agrees": False, "error": error})

    def whole(self) -> Facts:
        speeds = [facts.get("copy_speed") for row in self.rows.values() for facts in row.values()]
        return self.heading | {
            "copy_speed": next(filter(None, speeds), None),
            "rows": self.rows,
            "targets": [judge(target, self.rows) for target in TARGETS],
        }

    def save(self) -> None:
        if self.path:
            draft = self.path.with_name(f"{self.path.name}.draft")
            draft.write_text(json.dumps(self.whole(), indent=1))
            draft.replace(self.path)


def norms_agree(row: Row) -> bool:
    ours = row.get("fuse", {}).get("norms")
    others = [facts["norms"] for facts in row.values() if ours and "norms" in facts]
    return all(len(o) == len(ours) and np.allclose(o, ours, rtol=1e-2, atol=0) for o in others)


def tables(suite: str, rows: dict[str, Row]) -> list[str]:
    engines = [engine for engine in ENGINES if any(engine in row for row in rows.values())]
    parts = []
    for kind, title in KINDS.items():
        lines = [
            [name, *(figure(seconds(row, engine, kind), 1e6) for engine in engines)]
            + [figure(lead(name, row, kind)), figure(share_of_copy(name, row), 100)]
            for name, row in rows.items()
            if any(kind in facts for facts in row.values())
        ]
        header = ["row", *engines, "over best peer", "kernel, % of copy"]
        parts += [f"## {suite}: {title}, median µs\n", table(header, lines)] if lines else []
    return parts


def verdict(target: Facts) -> str:
    if target["met"]:
        return f"- met: {target['target']}; at worst {target['worst']:.2f}"
    if target["missed"]:
        misses = "; ".join(f"{name} {ratio:.2f}" for name, ratio in target["missed"].items())
        return f"- MISSED: {target['target']}; {misses}"
    lacking = target["not_measured"]
    engines = ", ".join(sorted({engine for each in lacking.values() for engine in each}))
    return f"- not measured: {target['target']}; {len(lacking)} of its rows lack a time ({engines})"


def report(results: Facts) -> str:
    rows = results["rows"]
    parts = [f"\n{results['card']}; scale {results['scale']:g}\n"]
    if results["simulated"]:
        right = sum(facts.get("agrees", 0) for row in rows.values() for facts in row.values())
        parts.append(f"This is a simulator, so no time is shown. {right} results match NumPy's.\n")
    elif results["copy_speed"]:
        parts.append(f"A device-to-device copy moves {results['copy_speed'] / 1e9:.0f} GB/s.\n")
    for title, suite in SUITES.items():
        parts += tables(title, {name: rows[name] for name in suite.cases if name in rows})
    for name, row in rows.items():
        parts += [
            f"- {who}, {name}: {facts['error']}" for who, facts in row.items() if "error" in facts
        ]
    parts.append("\n## Targets, which are set for an H100\n")
    return "\n".join([*parts, *map(verdict, results["targets"])])


def exit_status(results: Facts) -> int:
    rows = results["rows"].items()
    failed = any("error" in row.get(who, {}) for name, row in rows for who in CASES[name].ours)
    verdicts = [target["met"] for target in results["targets"]]
    if failed or False in verdicts:
        return 1
    return 2 if None in verdicts and not results["simulated"] else 0


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"rows, or {', '.join(SUITES)}; all by default")
    parser.add_argument("--device", choices=["cuda", "rocm"], default="cuda")
    parser.add_argument("--scale", type=float, default=SCALE, help="2 outgrows a 60 MB L2 cache")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--seconds", type=float, default=600, help="the time to stay within")
    parser.add_argument("--json", type=Path, help="where to write every measurement")
    options = parser.parse_args()
    if unknown := set(options.names) - {*SUITES, *CASES}:
        parser.error(f"unknown names {sorted(unknown)}; choose from {', '.join([*SUITES, *CASES])}")
    if not (options.scale > 0 and options.seconds > 0):
        parser.error("--scale and --seconds must be above 0")
    if SIMULATED:
        ours = {engine for case in CASES.values() for engine in case.ours}
        options.engines = [engine for engine in options.engines if engine in ours]
    return options


def main() -> None:
    options = parse_options()
    end = time.time() + options.seconds
    try:
        card = get_device(options.device).description
        compiler = load_backend(options.device).compiler_version()
    except (fuse.DeviceError, fuse.CompileError) as error:
        sys.exit(str(error))
    versions = {d.name: d.version for d in distributions() if (d.name or "").startswith(PACKAGES)}
    versions |= {"python": platform.python_version(), "compiler": compiler}
    heading = {"card": card, "simulated": SIMULATED, "versions": versions, "scale": options.scale}
    results = Results(heading, options.json)
    results.save()

    wanted = set(options.names or SUITES)
    queue = [
        (names, suite.share)
        for title, suite in SUITES.items()
        if (names := [name for name in suite.cases if wanted & {name, title}])
    ]
    while queue:  # time that a suite leaves goes to the later ones
        shares = sum(share for _, share in queue)
        names, share = queue.pop(0)
        measure(names, options, (end - time.time()) * share / shares, results.add)
    print(report(results.whole()))
    sys.exit(exit_status(results.whole()))


if __name__ == "__main__":
    main()
