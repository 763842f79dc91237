"""A plan's graph as SVG. Each kernel is a band, and values flow down through it.

Boxes are opaque and lines are mid tones, so one picture suits light and dark pages. Sizes are in
pixels and never shrink: a large graph scrolls instead.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

from fuse.base.primitives import CONSTANT, COPY, REDUCE, SCAN, VIEW
from fuse.ir.names import op_name, type_name
from fuse.ir.terms import Slot, Term
from fuse.tools.box_placement import Spot, place
from fuse.tools.tables import plural

if TYPE_CHECKING:
    from fuse.tools.inspection import Kernel

MAX_BOXES = 600  # later kernels are left out
MAX_RUN = 26  # characters in a box that holds several operations in a row
CHARACTER, HEIGHT, PITCH, TITLE, MARGIN = 7.3, 20, 37, 36, 14
MONOSPACE = "ui-monospace,Menlo,Consolas,monospace"
GREY, BLUE, ORANGE, INK = "#8b949e", "#3b86e0", "#d9730d", "#1c2128"
FILLS = {"load": "#cdeedd", "apply": "#e3ecfa", "reduce": "#e6d7fa", "store": "#fddcb5"}

_SIGNS = {
    "add": "+",
    "subtract": "\N{MINUS SIGN}",
    "multiply": "\N{MULTIPLICATION SIGN}",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "power": "**",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "left_shift": "<<",
    "right_shift": ">>",
}
_SHORT = {"subtract": "sub", "multiply": "mul", "divide": "div", "absolute": "abs"}
_SHORT |= {"negative": "neg", "iota": "index", "copy": "full"}
_THEN = " \N{BOX DRAWINGS LIGHT VERTICAL} "  # between the operations of one box


class Picture(NamedTuple):
    svg: str

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return "<picture of a plan: show it in a notebook, or write its .svg to a file>"


@dataclass(eq=False)
class _Box:
    kind: str
    label: str
    note: str
    inputs: "list[_Box]"


def _scalar(arg: Slot | Term, scalars: Sequence[Any] | None) -> str:
    if isinstance(arg, Slot) and scalars is None:
        return "c"  # an evaluated array remembers its plan, but no values
    value = arg.data if isinstance(arg, Term) else (scalars or [])[arg.position].item()
    return f"{value:.4g}" if isinstance(value, float | complex) else str(value)


def _label(term: Term, scalars: Sequence[Any] | None) -> str:
    texts = [
        _scalar(arg, scalars) if isinstance(arg, Slot) or arg.op is CONSTANT else ""
        for arg in term.args
    ]
    name = op_name(term)
    if name in _SIGNS and any(texts):
        left, right = texts[::-1] if name in ("add", "multiply") and texts[0] else texts
        return f"{left} {_SIGNS[name]} {'·' if left and not right else right}".strip()
    name = str(term.dtype) if name == "cast" else _SHORT.get(name, name)
    return f"{name}({', '.join(text or '·' for text in texts)})" if any(texts) else name


def _short(term: Term) -> str:
    return type_name(term).replace("float", "f").replace(" ", "")


def _boxes(kernel: "Kernel", stores: dict[Term, _Box]) -> list[_Box]:
    """One kernel's boxes, each after its inputs. Its outputs are added to `stores`."""
    step = kernel.step
    of = {term: _Box("load", f"load {_short(term)}", type_name(term), []) for term in step.loads}
    for term, box in of.items():
        box.inputs += [stores[term]] if term in stores else []
    boxes = list(of.values())
    shown = {t: t for t in of}  # views and copies are drawn as what they show
    for term in step.computes:
        aliases = term.op in (VIEW, COPY) and term.sources and term.sources[0] in shown
        if aliases or term.op is not CONSTANT:
            shown[term] = shown[term.sources[0]] if aliases else term
    drawn = [term for term in step.computes if shown.get(term) is term]
    sources = {t: list(dict.fromkeys(shown[s] for s in t.sources if s in shown)) for t in drawn}
    uses = Counter(source for term in drawn for source in sources[term])
    uses.update(shown[term] for term in step.outputs if term in shown)

    for term in drawn:
        label, note = _label(term, kernel.scalars), f"{op_name(term)}: {type_name(term)}"
        kind = "reduce" if term.op in (REDUCE, SCAN) else "apply"
        inputs = [of[source] for source in sources[term]]
        if len(term.args) == 2 and term.args[0] is term.args[1]:
            label += " self"
        only = len(inputs) == 1 and uses[sources[term][0]] == 1
        if only and inputs[0].kind == kind == "apply" and len(inputs[0].label + label) <= MAX_RUN:
            of[term] = inputs[0]
            of[term].label += _THEN + label
            of[term].note += f"\n{note}"
        else:
            of[term] = _Box(kind, label, note, inputs)
            boxes.append(of[term])
    for term in step.outputs:
        inputs = [of[shown[term]]] if term in shown else []
        stores[term] = _Box("store", f"store {_short(term)}", type_name(term), inputs)
        boxes.append(stores[term])
    return boxes


def _spots(boxes: list[_Box], first_row: int) -> dict[_Box, Spot]:
    """Each box goes as low as it can, so that a value appears just before it is used."""
    heights = dict.fromkeys(boxes, 0)
    for box in reversed(boxes):
        for source in box.inputs:
            if source in heights:
                heights[source] = max(heights[source], heights[box] + 1)
    last_row = first_row + max(heights.values())
    return {b: Spot(last_row - heights[b], CHARACTER * len(b.label) + 14) for b in boxes}


def _text(x: float, y: float, text: str, attributes: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'


def _curve(upper: Spot, lower: Spot, ys: list[float]) -> str:
    top = ys[upper.row] + HEIGHT / 2 * bool(upper.width)
    bottom = ys[lower.row] - HEIGHT / 2 * bool(lower.width)
    # Edges meet a box towards the side that they come from.
    reach = max(lower.width / 2 - 10, 0)
    end = lower.x + max(-reach, min(reach, (upper.x - lower.x) / 3))
    middle = (top + bottom) / 2
    points = upper.x, middle, end, middle, end, bottom
    return f"M{upper.x:.0f} {top:.0f}C" + " ".join(f"{value:.0f}" for value in points)


def _through_memory(spot: Spot, kinds: dict[Spot, str]) -> bool:
    """Whether the edges below `spot` carry a stored value. Notes the answer for its track."""
    kinds.setdefault(spot, kinds[spot.above[0]] if spot.above else "")
    return kinds[spot] == "store"


def draw(kernels: "Sequence[Kernel]") -> Picture:
    stores: dict[Term, _Box] = {}
    spots: dict[_Box, Spot] = {}
    ys: list[float] = []
    bands: list[tuple[str, float, float]] = []
    bottom = -9.0
    for index, kernel in enumerate(kernels, 1):
        if len(spots) > MAX_BOXES:
            break
        spots |= _spots(_boxes(kernel, stores), len(ys))
        count = max(spot.row for spot in spots.values()) + 1 - len(ys)
        top = bottom + 10
        ys += [top + TITLE + PITCH * row for row in range(count)]
        bottom = ys[-1] + HEIGHT
        bands.append((f"kernel {index}", top, bottom))

    rows = []
    if spots:
        edges = [(spots[source], spots[box]) for box in spots for source in box.inputs]
        rows = place(list(spots.values()), edges)
    everything = [spot for row in rows for spot in row]
    used = max((spot.x + spot.width / 2 for spot in everything), default=0)
    width = max(used + 2 * MARGIN, 230)
    for spot in everything:
        spot.x += (width - used) / 2

    parts = []
    for title, top, end in bands:
        parts.append(
            f'<rect x="1" y="{top:.0f}" width="{width - 2:.0f}" height="{end - top:.0f}" rx="8" '
            f'fill="{BLUE}" fill-opacity="0.07" stroke="{BLUE}" stroke-opacity="0.5"/>'
        )
        parts.append(_text(10, top + 16, title, f'fill="{BLUE}" font-weight="bold"'))
    kinds = {spot: box.kind for box, spot in spots.items()}
    stored = {spot for spot in everything if _through_memory(spot, kinds)}
    for colour, stroke, memory in ((GREY, 1.1, False), (ORANGE, 2, True)):
        chosen = [spot for spot in everything if (spot in stored) == memory]
        path = "".join(_curve(spot, lower, ys) for spot in chosen for lower in spot.below)
        parts.append(f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{stroke}"/>')
    for box, spot in spots.items():
        y, radius = ys[spot.row], 3 if box.kind in ("load", "store") else HEIGHT // 2
        label = _text(spot.x, y + 4, box.label, f'fill="{INK}" text-anchor="middle"')
        parts.append(
            f'<g><title>{escape(box.note)}</title><rect x="{spot.x - spot.width / 2:.0f}" '
            f'y="{y - HEIGHT / 2:.0f}" width="{spot.width:.0f}" height="{HEIGHT}" rx="{radius}" '
            f'fill="{FILLS[box.kind]}" stroke="{GREY}"/>{label}</g>'
        )
    if len(bands) < len(kernels) or not kernels:
        rest = plural(len(kernels) - len(bands), "more kernel") if kernels else "no kernel"
        bottom += 28
        parts.append(_text(10, bottom - 6, rest, f'fill="{GREY}"'))
    size = f'width="{width:.0f}" height="{bottom + 2:.0f}"'
    return Picture(
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} style="max-width:none" '
        f'font-family="{MONOSPACE}" font-size="12">{"".join(parts)}</svg>'
    )
