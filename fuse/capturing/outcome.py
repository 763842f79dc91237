"""What a call gives and changes, as a recipe from which each replay builds its own objects."""

import io
import pickle
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from fuse.base.errors import CaptureError
from fuse.base.layout import span
from fuse.capturing.fingerprints import is_plain
from fuse.capturing.numbers import Number, Numbers
from fuse.capturing.regions import Region
from fuse.capturing.stand_in import StandIn
from fuse.capturing.survey import Thing
from fuse.capturing.swaps import MISSING
from fuse.frontend.arrays import Array
from fuse.frontend.replay import by_plan
from fuse.recording.cell import Cell
from fuse.recording.handle import Link, make
from fuse.recording.journal import SCALARS, explained


class Parts:
    """What one replay builds from."""

    __slots__ = ("inputs", "made", "numbers", "results", "things")

    def __init__(
        self, things: list[Any], inputs: dict[int, Array], numbers: list[Any], results: list[Any]
    ) -> None:
        self.things = things  # as the guard found them
        self.inputs = inputs  # for the NumPy arrays among those
        self.numbers = numbers  # by slot
        self.results = results  # for each new cell, another; or if it is small, a NumPy array
        self.made: dict[int, Array] = {}  # the arrays so far, by their position in the recipe


Builder = Callable[[Parts], Any]


class Outcome:
    """Makes builders. They keep nothing of the call that was recorded but its constants."""

    def __init__(
        self, things: dict[int, Thing], regions: list[Region], numbers: Numbers, place: str
    ) -> None:
        """`things` are by the id of what the function saw of them."""
        self.things, self.numbers, self.place = things, numbers, place
        self.regions = {region.cell: region for region in regions}
        self.cells: dict[Cell, int] = {}  # the new ones, by position
        self.viewed: set[Cell] = set()  # of those, the ones that are not only given whole
        self.origins: list[Any] = []  # the programs that compute them, once that is known
        self.arrays: dict[int, Builder] = {}
        self.varies = False  # whether any value so far was more than a constant

    def builder(self, value: Any) -> Builder:
        """Objects that occur twice in `value` are built once."""
        return self._direct(value) or self._pickled(value)

    def _direct(self, value: Any) -> Builder | None:
        if (leaf := self._leaf(value)) or type(value) is not tuple:
            return leaf
        items = [item for each in value if (item := self._direct(each))]
        if len(items) < len(value):
            return None
        if len(items) == 1:  # as is usual at the top, where the function changes nothing
            only = items[0]
            return lambda parts: (only(parts),)
        return lambda parts: tuple([item(parts) for item in items])

    def _leaf(self, value: Any) -> Builder | None:
        if type(value) is Number:
            if value._numbers is not self.numbers:
                return _constant(value.example)
            slot, self.varies = value._slot, True
            return lambda parts: parts.numbers[slot]
        if thing := self.things.get(id(value)):
            number, self.varies = thing.number, True
            return lambda parts: parts.things[number]
        if type(value) is Array:
            self.varies = True
            if id(value) not in self.arrays:
                self.arrays[id(value)] = _once(len(self.arrays), self._array(value))
            return self.arrays[id(value)]
        if type(value) is FunctionType and value.__closure__ and not _is_global(value):
            raise self.refusal(f"the new function {value.__name__}, which holds values of its own")
        is_code = issubclass(type(value), type | FunctionType | ModuleType)
        return _constant(value) if is_code or is_plain(value) or value is MISSING else None

    def _pickled(self, value: Any) -> Builder:
        """Pickling knows how to take any object apart, and to make it again."""
        leaves: list[Builder] = []

        def position_of(each: Any) -> int | None:
            if type(each) is int or is_plain(each) or (leaf := self._leaf(each)) is None:
                return None
            leaves.append(leaf)
            return len(leaves) - 1

        file = io.BytesIO()
        try:
            _Pickler(file, position_of).dump(value)
        except (TypeError, pickle.PicklingError) as error:
            raise self.refusal(f"an object that cannot be copied ({error})") from None
        data = file.getvalue()
        return lambda parts: _Unpickler(data, [leaf(parts) for leaf in leaves]).load()

    def _array(self, array: Array) -> Builder:
        cell, link = array._cell, array._linked()
        if cell is None or not isinstance(cell.device, StandIn):
            raise self.refusal("an array from where capture cannot watch it")
        if cell in self.regions:
            return self._view_of_input(array, self.regions[cell])
        position = self.cells.setdefault(cell, len(self.cells))
        if array._link is not None:
            self.viewed.add(cell)
            seen = link[1:]
            return lambda parts: _linked(Link(parts.results[position], *seen), None)
        whole = _scalar if array._is_value and cell.device.real.name == "cpu" else _whole
        origins = self.origins
        return lambda parts: whole(parts.results[position], origins[position])

    def _view_of_input(self, array: Array, region: Region) -> Builder:
        _, view, writeable, lenses = array._linked()
        low, high = span(view) if array.size else (0, 0)
        for member in sorted(region.members, key=lambda member: member.array is not array._parent):
            own = region.view(member)
            if not array.size or (span(own)[0] <= low and high <= span(own)[1]):
                break
        else:
            raise self.refusal("a view that reaches past the array that it was made of")
        number, shift = member.thing, view.offset - own.offset

        def build(parts: Parts) -> Array:
            source = parts.inputs.get(number)
            source = parts.things[number] if source is None else source
            cell, own, _, _ = source._linked()
            parent = source if source._parent is None else source._parent
            moved = view._replace(offset=own.offset + shift)
            return _linked(Link(cell, moved, writeable, lenses), parent)

        return build

    def refusal(self, what: str) -> CaptureError:
        return CaptureError(
            f"the function at {self.place} returns or keeps {what}, so it cannot be captured. "
            "Return arrays and numbers, in any containers, and make the rest outside it"
        )


def _constant(value: Any) -> Builder:
    return lambda parts: value


def _once(position: int, build: Builder) -> Builder:
    def built(parts: Parts) -> Any:
        if position not in parts.made:
            parts.made[position] = build(parts)
        return parts.made[position]

    return built


def _whole(result: Any, origin: Any) -> Any:
    if type(result) is Cell:
        return make(Array, None, result, None)
    array = make(Array, result, None, None)
    array._entry = explained(result, by_plan, (origin,), None)
    return array


def _scalar(result: Any, origin: Any) -> Any:
    scalar = (result.home().host if type(result) is Cell else result)[()]
    SCALARS.append((scalar, origin))
    return scalar


def _linked(link: Link, parent: Array | None) -> Array:
    array: Array = make(Array, None, link.cell, parent)
    array._link = link
    return array


def _is_global(function: FunctionType) -> bool:
    return "<locals>" not in function.__qualname__


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, position_of: Callable[[Any], int | None]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.position_of = position_of

    def persistent_id(self, value: Any) -> int | None:
        return self.position_of(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, leaves: list[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self.leaves = leaves

    def persistent_load(self, position: int) -> Any:
        return self.leaves[position]
