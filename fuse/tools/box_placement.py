"""Placing the boxes of a directed graph in rows, so that its edges are short and seldom cross.

This is Sugiyama's method, except that all long edges from one box share a single track down the
rows. A picture is then only as wide as the number of values that are alive at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

GAP = 12
SWEEPS = 8


@dataclass(eq=False)
class Spot:
    """A box, or with no width the place where a track passes through a row."""

    row: int
    width: float = 0
    x: float = 0  # of its centre
    above: "list[Spot]" = field(default_factory=list)
    below: "list[Spot]" = field(default_factory=list)


def place(boxes: Sequence[Spot], edges: Sequence[tuple[Spot, Spot]]) -> list[list[Spot]]:
    """Link the boxes through tracks, set every `x` from 0 up, and return the rows."""
    rows: list[list[Spot]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    for box in boxes:
        rows[box.row].append(box)
    tracks = {box: [box] for box in boxes}
    for start, end in edges:
        track = tracks[start]
        while track[-1].row < end.row - 1:
            track.append(Spot(track[-1].row + 1))
            rows[track[-1].row].append(track[-1])
            _link(track[-2], track[-1])
        _link(track[end.row - 1 - start.row], end)

    for row in rows:
        _spread(row, [0.0] * len(row))
    # Up and then down, sorting each row by its neighbours in the row just done.
    for sweep in range(SWEEPS):
        for row in rows if sweep % 2 else reversed(rows):
            wanted = {spot: _centre(spot, spot.above if sweep % 2 else spot.below) for spot in row}
            row.sort(key=wanted.__getitem__)
            _spread(row, [wanted[spot] for spot in row])
    for sweep in range(3 * SWEEPS):
        for row in rows if sweep % 2 else reversed(rows):
            _spread(row, [_centre(spot, spot.above + spot.below) for spot in row])
    left = min(row[0].x - row[0].width / 2 for row in rows if row)
    for row in rows:
        for spot in row:
            spot.x -= left
    return rows


def _link(upper: Spot, lower: Spot) -> None:
    upper.below.append(lower)
    lower.above.append(upper)


def _centre(spot: Spot, neighbours: list[Spot]) -> float:
    """A track follows itself rather than its branches, which keeps it straight."""
    if not spot.width:
        neighbours = [n for n in neighbours if not n.width] or neighbours
    return fmean([n.x for n in neighbours]) if neighbours else spot.x


def _spread(row: list[Spot], wanted: list[float]) -> None:
    """The least-squares positions that keep the row in order and apart: isotonic regression."""
    packed, edge = [], 0.0
    for spot in row:
        packed.append(edge + spot.width / 2)
        edge += spot.width + GAP
    pools: list[tuple[float, int]] = []  # runs of touching spots: total shift, and how many
    for x, tight in zip(wanted, packed):
        total, count = x - tight, 1
        while pools and pools[-1][0] / pools[-1][1] > total / count:
            earlier = pools.pop()
            total, count = total + earlier[0], count + earlier[1]
        pools.append((total, count))
    shifts = [total / count for total, count in pools for _ in range(count)]
    for spot, tight, shift in zip(row, packed, shifts):
        spot.x = tight + shift
