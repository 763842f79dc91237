"""Recording after all what NumPy ran at once, from the journal, so that it can be inspected."""

from typing import Any

import numpy as np

from fuse.base.nesting import found, mapped
from fuse.base.placement import get_device
from fuse.base.settings import options, recording
from fuse.base.traversal import post_order
from fuse.frontend.arrays import Array
from fuse.ir.graph import load
from fuse.ir.storage import adopt
from fuse.recording.journal import Entry, origin_of


def by_plan(program: Any) -> Any:
    """In the journal, the call that made a small result of a captured function."""
    return program


class Replay:
    """Pending stand-ins for arrays and scalars. Their inputs are blank, so never evaluate them."""

    def __init__(self) -> None:
        self.arrays: dict[Entry, Array] = {}

    def __call__(self, value: Any) -> Any:
        """A stand-in, or the plan that made a scalar; `value` itself if it needs neither."""
        origin = value._entry if isinstance(value, Array) else origin_of(value)
        if isinstance(origin, Entry) and origin.function is by_plan:
            return origin.arguments()[0][0]
        is_input = isinstance(origin, Entry) and origin.function is None and value._cell is not None
        return value if origin is None or is_input else self.of_origin(origin)

    def of_origin(self, origin: Any) -> Any:
        """Likewise, for what the journal has on an array or a scalar."""
        if isinstance(origin, Entry):
            return self._array(origin)
        if isinstance(origin, tuple):
            for entry in found(origin[1:], Entry):
                self._array(entry)
            return self._call(*origin)
        return origin

    def take_as_inputs(self, entries: list[Entry]) -> None:
        """From now on, leave out the work that made these."""
        self.arrays.update({entry: _blank(entry) for entry in entries})

    def _array(self, root: Entry) -> Array:
        def behind(entry: Entry) -> list[Entry]:
            return [] if entry in self.arrays else found(entry.arguments(), Entry)

        for entry in post_order([root], behind):
            if entry not in self.arrays:
                made = entry.function and self._call(entry.function, *entry.arguments())
                if getattr(made, "shape", None) != entry.shape or not isinstance(made, Array):
                    made = _blank(entry)
                self.arrays[entry] = made
        return self.arrays[root]

    def _call(self, function: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = mapped(self.arrays.__getitem__, (args, kwargs or {}), Entry)
        # What recording must evaluate, such as a mask, NumPy does. It may fail on the blanks.
        with options(device="cpu", min_kernel_size=1 << 62), recording(), np.errstate(all="ignore"):
            try:
                return function(*args, **kwargs)
            except (ArithmeticError, IndexError, TypeError, ValueError):
                return None


def _blank(entry: Entry) -> Array:
    zeros = np.zeros(entry.shape or 1, entry.dtype).reshape(entry.shape)
    return Array._array(load(adopt(get_device("cpu"), zeros)))
