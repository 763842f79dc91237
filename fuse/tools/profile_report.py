"""A profile in words and tables, and what it suggests."""

from typing import TYPE_CHECKING

from fuse.base.settings import current
from fuse.tools.probes import (
    AT_ONCE,
    COMPILING,
    FALLBACKS,
    KERNELS,
    OVERHEAD,
    PLAIN,
    PROFILING,
    REPLAYED,
    REST,
    START_UP,
    TRANSFERS,
)
from fuse.tools.tables import Table, amount, code_at, duration, line_name, number, plural

if TYPE_CHECKING:
    from fuse.tools.profiling import KernelRecord, LineRecord, Profile

PARTS = {
    KERNELS: "compiled kernels and BLAS; on a GPU, waiting for them",
    PLAIN: "ready-made loops, in place of a kernel that is not compiled yet",
    AT_ONCE: "NumPy's own calls, on small or shared arrays",
    REPLAYED: "recorded work that NumPy ran, being small or a mere copy",
    FALLBACKS: "NumPy's functions that have no kernel",
    TRANSFERS: "copies to and from a GPU, or another library's memory",
    COMPILING: "waiting for the compiler, and loading kernels",
    START_UP: "finding and opening the device, once in a process",
    OVERHEAD: "fuse's own recording, planning and launching",
    PROFILING: "this profile's own measuring",
    REST: "Python and other libraries",
}
MAX_ROWS = 12
MANY_WAITS = 50  # on one line, which is then in a loop
CODE_WIDTH = 56
# NumPy spends about this long on a call, however small. Near it, only fewer calls help.
CALL_SECONDS = 5e-6


def _main_part(line: "LineRecord") -> str:
    parts = {part: seconds for part, seconds in line.parts.items() if part != PROFILING}
    parts[KERNELS] = max(parts.get(KERNELS, 0.0), line.gpu_seconds)
    return max(parts, key=parts.__getitem__)


def advice(profile: "Profile") -> str:
    """About the largest part that can be helped, and the line that has most of it."""
    totals = {part: profile.parts[part] + profile.other_threads[part] for part in PARTS}
    busy = sum(profile.other_threads.values())
    totals[REST] = max(totals[REST] - busy, 0.0)  # as the block's own thread probably waited
    del totals[PROFILING]
    whole = sum(totals.values())
    if not any(line.calls for line in profile.lines) and not profile.kernels:
        return "Nothing called fuse: use `import fuse.numpy as np`, or `python -m fuse run`."
    part = max(totals, key=totals.__getitem__)
    line = max(profile.lines, key=lambda each: each.parts.get(part, 0.0))
    # A fallback also costs the kernels and copies that give it its arguments, on the same line.
    if part == FALLBACKS or line.parts.get(FALLBACKS, 0.0) > line.seconds / 5:
        name = max(line.fallbacks, key=line.fallbacks.__getitem__)
        return (
            f"`{name}` has no kernel, and {line_name(line.file, line.number)}, which calls it, "
            f"takes {line.seconds / whole:.0%} of the time: call it less often or on less data, "
            "or write it with elementwise operations and reductions."
        )
    stalling = max(profile.lines, key=lambda each: each.waits)
    if stalling.waits >= MANY_WAITS and part in (KERNELS, TRANSFERS, OVERHEAD):
        return (
            f"The host waits for the GPU {stalling.waits:,} times at "
            f"{line_name(stalling.file, stalling.number)}, and each time the GPU then waits for "
            "the host: keep values as arrays, read them less often, and use `where` for a mask."
        )
    most = f"{totals[part] / whole:.0%} of the time"
    where = f"most of all at {line_name(line.file, line.number)}"
    calls = plural(line.calls, "call")
    if part == AT_ONCE and line.parts[part] > CALL_SECONDS * line.calls * 10:
        return (
            f"NumPy's own calls take {most}, {where}, where the arrays are shared with another "
            "library or NumPy is as quick as a kernel: copy a shared array once with np.array(a), "
            "or do less of that work."
        )
    # Python's own time in a loop of tiny calls has the same cure as the calls.
    is_loop = part == REST and line.calls and line.parts[part] < CALL_SECONDS * line.calls
    if part in (AT_ONCE, REPLAYED) or is_loop:
        share = (totals[AT_ONCE] + totals[REPLAYED] + totals[REST] * bool(is_loop)) / whole
        return (
            f"Small operations take {share:.0%} of the time, {where} ({calls}): replace the loop "
            f"with operations on whole arrays, which fuse from {current().min_kernel_size:,} "
            "elements."
        )
    return {
        KERNELS: f"Kernels take {most}, {where}: to go faster, do less work there, read fewer "
        "intermediate results, or use a narrower type such as float32.",
        PLAIN: f"The plain path takes {most}, {where}: its kernels are compiled in the background "
        "once they have earned it, so a later run will be quicker.",
        TRANSFERS: f"Copies take {most}, {where}: make that data a fuse array once, outside the "
        "loop, with np.array(a), and hand fewer arrays to other libraries.",
        COMPILING: f"Compiling takes {most}, {where}: kernels are kept on disk, so the next run "
        "will not pay for it.",
        START_UP: f"Finding and opening the device takes {most}, once in a process: "
        "FUSE_DEVICE=cpu skips the search for a GPU.",
        OVERHEAD: f"Recording and planning take {most}, {where} ({calls}): use fewer, larger "
        "operations there, and read results less often.",
        REST: f"Python and other libraries take {most}, {where}: fuse cannot speed that up, so "
        "start there.",
    }[part]


def _code(line: "LineRecord") -> str:
    code = code_at(line.file, line.number)
    return code if len(code) <= CODE_WIDTH else code[: CODE_WIDTH - 3] + "..."


def _line_row(line: "LineRecord", whole: float, on_gpu: bool) -> list[str]:
    row = [line_name(line.file, line.number), _code(line), _main_part(line), duration(line.seconds)]
    row += [f"{line.seconds / whole:.0%}", f"{line.calls:,}"]
    return row + [duration(line.gpu_seconds)] * on_gpu


def _kernel_row(kernel: "KernelRecord", name_device: bool) -> list[str]:
    return [
        f"{kernel.name} ({kernel.device})" if name_device else kernel.name,
        f"{kernel.calls:,}",
        duration(kernel.seconds),
        amount(kernel.bytes_moved),
        number(kernel.gb_per_second),
        duration(kernel.compile_seconds) if kernel.compile_seconds else "-",
        *(f"{count:,}" for count in (kernel.compiles, kernel.disk_hits, kernel.memory_hits)),
    ]


def _first(header: list[str], rows: list[list[str]], labels: int = 1) -> Table:
    more = [f"and {len(rows) - MAX_ROWS:,} more"] + [""] * (len(header) - 1)
    return Table(header, rows[:MAX_ROWS] + [more] * (len(rows) > MAX_ROWS), labels)


def _time_sections(profile: "Profile") -> list[str | Table]:
    # Shares are of the time that the block would take without a profile.
    whole = max(profile.seconds - profile.parts[PROFILING], 1e-9)
    others = any(profile.other_threads.values())
    rows = [
        [part, PARTS[part], duration(seconds), f"{seconds / whole:.0%}" * (part != PROFILING)]
        + [duration(profile.other_threads[part])] * others
        for part, seconds in profile.parts.items()
        if seconds or profile.other_threads[part]
    ]
    header = ["part", "which is", "time", "share"] + ["other threads"] * others
    sections: list[str | Table] = [f"{duration(profile.seconds)} in all. {advice(profile)}"]
    sections.append(Table(header, rows, labels=2))
    on_gpu = any(line.gpu_seconds for line in profile.lines)
    header = ["line", "code", "mostly", "time", "share", "calls"] + ["on the GPU"] * on_gpu
    rows = [_line_row(line, whole, on_gpu) for line in profile.lines]
    return [*sections, _first(header, rows, labels=3), *_traffic(profile)]


def _traffic(profile: "Profile") -> list[Table]:
    """A table of its own, since a line that stalls a GPU may itself take little time."""
    lines = [line for line in profile.lines if line.uploads or line.waits]
    lines.sort(key=lambda line: (-line.waits, -line.uploads))
    rows = [
        [line_name(line.file, line.number), _code(line)]
        + [f"{count:,}" for count in (line.uploads, line.downloads, line.waits)]
        for line in lines
    ]
    return [_first(["line", "code", "uploads", "downloads", "waits"], rows, 2)] if rows else []


def sections(profile: "Profile") -> list[str | Table]:
    parts: list[str | Table] = (
        _time_sections(profile) if profile.seconds else ["The block has not ended yet."]
    )
    kernels = profile.kernels
    lines = [
        f"{plural(sum(k.calls for k in kernels), 'call')} of {plural(len(kernels), 'kernel')}: "
        f"{duration(sum(k.seconds for k in kernels))} running, "
        f"{duration(sum(k.compile_seconds for k in kernels))} compiling and loading",
        *(f"on {name}: {description}" for name, description in profile.devices.items()),
    ]
    parts.append("\n".join(lines) if kernels else "No kernel ran.")
    if kernels:
        header = ["kernel", "calls", "time", "moved", "GB/s"]
        header += ["compile time", "compiles", "disk hits", "memory hits"]
        parts.append(_first(header, [_kernel_row(k, len(profile.devices) > 1) for k in kernels]))
    if plain := [[k.name, k.why_plain, f"{k.plain_calls:,}"] for k in kernels if k.plain_calls]:
        parts.append(_first(["run by ready-made loops", "not compiled because", "calls"], plain, 2))
    if rows := [[r.name, f"{r.calls:,}", duration(r.seconds)] for r in profile.fallbacks]:
        parts.append(_first(["fallback", "calls", "time"], rows))
    return parts
