"""Small steps, many in a row: `fuse.capture` against `torch.compile(mode="reduce-overhead")`.

Both replay a graph. Each step updates its state in place, and PyTorch is told that the state stays
where it is, so that it need not copy its inputs or give up its graph.
"""

from functools import cache, partial
from typing import Any

import captured
import numpy as np
from gpu_case import Case, within

import fuse

PEER = "torch.graphs"


def in_torch(torch: Any, step: Any, state: list[Any]) -> Any:
    for each in state:
        if torch.is_tensor(each):
            torch._dynamo.mark_static_address(each)

    def update(*state: Any) -> None:
        step(torch, *state)

    return torch.compile(update, mode="reduce-overhead", fullgraph=True, dynamic=False)


def steps(step: Any, make: Any) -> Case:
    @cache
    def kept(xp: Any) -> dict[str, Any]:
        return {}

    def run(xp: Any, count: int, *inputs: Any) -> Any:
        own = kept(xp)
        if not own:
            own["state"] = state = [each * 1 for each in inputs]
            if xp.__name__ == "torch":
                own["step"] = in_torch(xp, step, state)
            else:
                own["step"] = fuse.capture(partial(step, xp)) if xp is fuse else partial(step, xp)
        state, advance = own["state"], own["step"]
        for each, first in zip(state[:2], inputs):  # the others are only read
            each[...] = first
        for _ in range(count):
            advance(*state)
        return state[:2]

    def inputs(rng: np.random.Generator, scale: float) -> list[Any]:
        return [1000 if scale >= 1 else 3, *make(rng)]

    return Case(inputs, run, (PEER,), agrees=within(1e-6), times_kernels=False)


STEPS = {
    "captured_gray_scott": steps(captured.gray_scott, captured.concentrations),
    "captured_training": steps(captured.training, captured.network),
}
