"""What the routines of every backend use."""

from typing import NamedTuple


class Refusal(NamedTuple):
    reason: str


def ceil_div(x: int, y: int) -> int:
    return -(-x // y)
