"""A plan in words, for a terminal and for a notebook."""

from collections import Counter
from collections.abc import Iterable
from html import escape
from textwrap import fill

from fuse.base.errors import CompileError, DeviceError
from fuse.ir.names import op_name, type_name
from fuse.tools.highlight import as_html
from fuse.tools.inspection import AT_ONCE, REPLAYED, Cut, Kernel, NumpyCall, Plan
from fuse.tools.kernel_facts import operations
from fuse.tools.picture import MONOSPACE
from fuse.tools.tables import amount, number, paragraph, place, plural

# Longer plans, which mostly come from loops or `fusion=False`, are shown in part.
MAX_STEPS = 24

_NOTHING = "No kernel: there is nothing to compute."
_SCROLL = "overflow:auto;max-height:64em"


def _counted(items: Iterable[str]) -> str:
    return ", ".join(item if n == 1 else f"{n} x {item}" for item, n in Counter(items).items())


def _headline(plan: Plan) -> str:
    calls = sum(step.calls for step in plan.steps if isinstance(step, NumpyCall))
    if not plan.kernels:
        return f"No kernel: NumPy answers {plural(calls, 'call')}." if calls else _NOTHING
    devices = ", ".join(dict.fromkeys(kernel.device.name for kernel in plan.kernels))
    text = (
        f"{plural(len(plan.kernels), 'kernel')} for {plural(plan.operations, 'operation')} on "
        f"{devices}, moving {amount(plan.bytes_moved)}"
    )
    if (ratio := plan.bytes_unfused / plan.bytes_moved) > 1.05:
        text += f" (unfused: {amount(plan.bytes_unfused)}, {number(round(ratio, 1))}x as much)"
    text += f", and {plural(calls, 'call')} of NumPy" * bool(calls)
    if unused := sum(kernel.path in (AT_ONCE, REPLAYED) for kernel in plan.kernels):
        which = "all of this" if unused == len(plan.kernels) else f"{unused:,} of these kernels"
        text += f"\nHere NumPy does the work of {which}, an operation at a time."
    return text


def _space(kernel: Kernel) -> str:
    shape, reduced = kernel.problem.shape, kernel.problem.reduced
    kept, row = (
        " x ".join(f"{extent:,}" for extent in part)
        for part in (shape[: len(shape) - reduced], shape[len(shape) - reduced :])
    )
    noun = "sum" if kernel.code.family == "product" else "row"
    over = f"{kept} {noun}{'s' * (kept != '1')} of {row}" if reduced else f"{kept} elements"
    return f"{kernel.code.family} over {over}" + ", fast_math" * kernel.code.fast_math


def _place(line: str) -> str:
    """A short name for a file and line, and the code there."""
    file, _, row = line.rpartition(":")
    return place(file, int(row))


def _why(cut: Cut) -> list[tuple[str, str]]:
    stored = "was stored" if cut.kernel is None else "is stored"
    where = [("at", _place(cut.line))] if cut.line else []
    return [("cut", f"{cut.value} {stored} because {cut.reason}"), *where]


def _on_target(kernel: Kernel, target: str | None) -> list[tuple[str, str]]:
    facts = []
    try:
        settings = kernel.launch_settings(target)
        text = ", ".join(f"{name}={value}" for name, value in settings.items() if name != "path")
        facts.append(("launch", f"{target or kernel.target}: {text}"))
        if target not in (None, "cpu"):
            registers, spilled, shared = kernel.resources(target)
            text = (
                f"{registers} registers, {amount(spilled)} spilled, {amount(shared)} shared memory"
            )
            facts.append(("uses", text))
    except (CompileError, DeviceError) as error:  # the rest of the plan is still worth reading
        facts.append(("missing", str(error)))
    return facts


def _path_facts(step: Kernel | NumpyCall) -> list[tuple[str, str]]:
    where = [("run by", _place(step.line))] if step.line else []
    return [("path", f"{step.path}: {step.why}"), *where]


def _boxes(kernel: Kernel) -> str:
    count, kernels = len(kernel.step.pieces), plural(len(kernel.sources), "kernel")
    return f"{count}, with {kernels}; the largest is shown"


def _facts(plan: Plan, index: int) -> list[tuple[str, str]]:
    kernel = plan.kernels[index]
    step = kernel.step
    return [
        *_path_facts(kernel),
        ("reads", _counted(map(type_name, step.loads)) or "nothing"),
        ("computes", _counted(map(op_name, operations(step))) or "a copy"),
        ("writes", _counted(map(type_name, step.outputs))),
        *([("boxes", _boxes(kernel))] if len(step.pieces) > 1 else []),
        ("moves", amount(kernel.bytes_moved)),
        *_on_target(kernel, plan.target),
        *(fact for cut in plan.cuts if cut.kernel == index for fact in _why(cut)),
    ]


def _sections(plan: Plan) -> list[tuple[str, list[tuple[str, str]], Kernel | None]]:
    """A title, labelled facts and perhaps a kernel, for each part of the report."""
    sections: list[tuple[str, list[tuple[str, str]], Kernel | None]] = []
    if early := [cut for cut in dict.fromkeys(plan.cuts) if cut.kernel is None]:
        sections.append(("Already run", [fact for cut in early for fact in _why(cut)], None))
    index = 0
    for step in plan.steps[:MAX_STEPS]:
        if isinstance(step, NumpyCall):
            times = f", {step.calls:,} times" * (step.calls > 1)
            sections.append((f"NumPy: {step.name}{times}", _path_facts(step), None))
        else:
            title = f"Kernel {index + 1}, {step.name}: {_space(step)}"
            sections.append((title, _facts(plan, index), step))
            index += 1
    if rest := plan.steps[MAX_STEPS:]:
        noun = "more kernel" if all(isinstance(step, Kernel) for step in rest) else "more step"
        sections.append((f"... and {plural(len(rest), noun)}: see .steps and .cuts", [], None))
    return sections


def plan_text(plan: Plan) -> str:
    lines = [_headline(plan)]
    for title, facts, _ in _sections(plan):
        lines += ["", title]
        for label, text in facts:
            start = f"  {label:10}"
            lines.append(fill(text, 100, initial_indent=start, subsequent_indent=" " * len(start)))
    return "\n".join(lines)


def source_html(source: str) -> str:
    style = f"{_SCROLL};margin:0.4em 0;padding:0.7em 1em;background:#8882;border-radius:6px"
    return f'<pre style="{style};font:12px/1.4 {MONOSPACE}">{as_html(source)}</pre>'


def plan_html(plan: Plan) -> str:
    parts = []
    for title, facts, kernel in _sections(plan):
        parts.append(f'<div style="margin:0.9em 0 0.3em"><b>{escape(title)}</b></div>')
        parts += [
            f'<div style="display:flex"><span style="flex:0 0 6em;opacity:0.65">{label}</span>'
            f"<span>{escape(text)}</span></div>"
            for label, text in facts
        ]
        if kernel:
            parts.append(
                '<details><summary style="cursor:pointer;display:list-item">source</summary>'
                f"{source_html(kernel.source)}</details>"
            )
    picture = (
        f'<div style="{_SCROLL};max-width:100%">{plan.graph.svg}</div>' if plan.kernels else ""
    )
    return (
        f'<div>{paragraph(_headline(plan))}<div style="display:flex;flex-wrap:wrap;gap:0 1.5em">'
        f'{picture}<div style="flex:1 1 24em;min-width:0">{"".join(parts)}</div></div></div>'
    )
