"""Replaying a captured function's launches as a CUDA or HIP graph.

The graph is a chain of kernel nodes. Before each launch, those whose addresses or numbers have
changed get new arguments, which the drivers copy at once and apply only to later launches. So a
replay neither copies its arrays nor waits. A product that goes to the vendor's library is launched
by itself, between two graphs.
"""

import ctypes
import struct
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from fuse.base.backend import ENTRY_POINT, Compiled
from fuse.base.counters import counters
from fuse.base.errors import DeviceError
from fuse.base.replays import Generated, Handwritten, Noted, Replayer, Script

from ..common.replays import in_batches
from . import library_products
from .plan import Task
from .queue import Kernel, Variant
from .raw import compile_unit
from .routines import choose

if TYPE_CHECKING:
    from .device import GpuDevice

MAX_GRAPHS = 8  # of one script, each for another alignment of its arrays
# HIP keeps the arguments of every update until the graph is destroyed, so graphs are made anew.
MAX_UPDATES = 8192
WORDS = 32  # of numbers, for each launch of this kernel:
_SET_NUMBERS = f"""\
struct Words {{
  unsigned long long at[{WORDS}];
}};

extern "C" __global__ void set_numbers(unsigned long long* to, long long count, Words words) {{
#pragma unroll
  for (int i = 0; i < {WORDS}; ++i) {{
    if (i < count) to[i] = words.at[i];
  }}
}}
"""


class _Node(NamedTuple):
    """What a kernel node is made from."""

    key: Hashable  # with the next two, what `GpuDevice._load` takes
    name: str
    compile_for: Callable[[str], Compiled]
    sizes: tuple[int, ...]  # the grid's, the block's and the shared bytes
    launch: Noted


def is_batched(device: "GpuDevice", kernel: Generated) -> bool:
    return library_products.path_of(device, *kernel)[0] != "BLAS"


def prepare(device: "GpuDevice", script: Script) -> Replayer:
    return in_batches(device, script, is_batched, partial(_Replayer, device))


class _Replayer:
    def __init__(self, device: "GpuDevice", script: Script) -> None:
        self.device, self.script = device, script
        self.graphs: list[_Graph] = []

    def __call__(self, addresses: Sequence[int], numbers: bytes, threads: int) -> None:
        device = self.device
        with device._current(), device._lock:
            for graph in self.graphs:
                if graph.is_usable() and graph.suits(addresses):
                    break
            else:
                graph = _Graph(device, self.script, addresses, numbers)
                self.graphs = [graph, *filter(_Graph.is_usable, self.graphs[: MAX_GRAPHS - 1])]
                device.progress.poll()  # which destroys those that are done with
            graph.launch(addresses, numbers)
        counters.launches += 1


class _Arguments:
    """A node's packed arguments, and the driver's description of a launch with them."""

    def __init__(self, device: "GpuDevice", function: Any, node: _Node, packed: bytes) -> None:
        self.launch, self.packed = node.launch, packed
        self.buffer = ctypes.create_string_buffer(packed, len(packed) or 1)
        self.size = ctypes.c_size_t(len(packed))
        self.extra = device.extra_for(ctypes.addressof(self.buffer), ctypes.addressof(self.size))
        extra = ctypes.addressof(self.extra) if packed else 0
        self.parameters = device.driver.node_parameters(function, node.sizes, extra)
        self.node: Any = None


class _Handles:
    def __init__(self) -> None:
        self.calls: list[tuple[str, Any]] = []  # that destroy them


class _Graph:
    """Needs the device's lock, and the device to be current."""

    def __init__(
        self, device: "GpuDevice", script: Script, addresses: Sequence[int], numbers: bytes
    ) -> None:
        self.device, self.given = device, (list(addresses), numbers)
        self.masks = [0] * len(addresses)  # the bits of each address that the kernels rely on
        self.scratch: Any = None
        self.updates = 0
        nodes = [*_number_setters(device, script), *self._nodes(script.launches, addresses)]
        self.bits = [address & mask for address, mask in zip(addresses, self.masks)]
        self.kernels: list[Kernel] = device.load_all([node[:3] for node in nodes])
        if not all([kernel.function is not None for kernel in self.kernels]):
            raise DeviceError("A captured function has too many different kernels. Split it up.")

        driver, handles = device.driver, _Handles()
        weakref.finalize(handles, _destroy, device, handles.calls).atexit = False
        # They last until the device is done with them.
        weakref.finalize(self, device.progress.hold, handles, 0).atexit = False
        handles.calls.append(("destroy_graph", graph := driver.call("create_graph", 0)))
        self.varying: list[_Arguments] = []
        last = None
        for node, kernel in zip(nodes, self.kernels):
            each = _Arguments(device, kernel.function, node, node.launch.filled(addresses, numbers))
            each.node = last = driver.add_node(graph, last, each.parameters)
            self.varying += [each] if node.launch.addresses or node.launch.numbers else []
        self.executable = driver.call("instantiate", graph, 0)
        handles.calls.append(("destroy_executable", self.executable))

    def _nodes(self, launches: Sequence[Noted], addresses: Sequence[int]) -> list[_Node]:
        compiler = self.device.driver.compiler
        variants = [self._variant(launch, addresses) for launch in launches]
        # The kernels run one after another, so they can share their scratch memory.
        if size := max([variant.scratch_bytes for variant in variants if variant], default=0):
            self.scratch = self.device.allocate(size)
        scratch, nodes = struct.pack("Q", self.scratch.pointer if size else 0), []
        for launch, variant in zip(launches, variants):
            if variant is None:
                assert isinstance(launch.kernel, Handwritten)
                unit, sizes = launch.kernel
                nodes.append(
                    _Node(unit, unit.name, partial(compile_unit, compiler, unit), sizes, launch)
                )
                continue
            key = variant.code.key, variant.blueprint
            compile_for = partial(compiler.compile, variant.code, variant.blueprint)
            for blocks, grid in variant.launches:
                whole = launch._replace(arguments=launch.arguments + scratch + grid)
                sizes = blocks, 1, 1, variant.block, 1, 1, 0
                nodes.append(_Node(key, ENTRY_POINT, compile_for, sizes, whole))
        return nodes

    def _variant(self, launch: Noted, addresses: Sequence[int]) -> Variant | None:
        """As a launcher would choose it; None for a raw kernel."""
        if not isinstance(launch.kernel, Generated):
            return None
        device, code = self.device, launch.kernel.code
        task = Task(*launch.kernel, device.hardware)
        aligned = Variant(device, code, choose(task)[1])
        for at, which in launch.addresses:
            self.masks[which] |= aligned.misaligned >> 8 * at & (1 << 64) - 1
        if not aligned.suits(launch.filled(addresses)):
            return Variant(device, code, choose(replace(task, aligned=False))[1])
        return aligned

    def is_usable(self) -> bool:
        loaded = all([kernel.function is not None for kernel in self.kernels])
        return loaded and self.updates < MAX_UPDATES + 16 * len(self.varying)

    def suits(self, addresses: Sequence[int]) -> bool:
        """Whether its kernels were chosen for addresses that are aligned as these are."""
        return self.bits == [address & mask for address, mask in zip(addresses, self.masks)]

    def launch(self, addresses: Sequence[int], numbers: bytes) -> None:
        call = self.device.driver.call
        if (addresses, numbers) != self.given:
            self.given = [], b""  # in case of Ctrl-C
            for each in self.varying:
                packed = each.launch.filled(addresses, numbers)
                if packed != each.packed:
                    each.packed, each.buffer.raw = b"", packed
                    call("update_node", self.executable, each.node, each.parameters)
                    each.packed = packed
                    self.updates += 1
            self.given = list(addresses), numbers
        call("launch_graph", self.executable, self.device._stream)


def _number_setters(device: "GpuDevice", script: Script) -> list[_Node]:
    """The numbers travel as a kernel's arguments, since a copy from the host could need a wait."""
    compile_for = partial(device.driver.compiler.compile_text, _SET_NUMBERS, {}, False)
    nodes = []
    for start in range(0, script.numbers_bytes, 8 * WORDS):
        size = min(8 * WORDS, script.numbers_bytes - start)
        arguments = struct.pack(f"2q{8 * WORDS}x", script.numbers_at + start, size // 8)
        launch = Noted(None, arguments, (), ((16, start, size),))
        nodes.append(_Node(_SET_NUMBERS, "set_numbers", compile_for, (1, 1, 1, 1, 1, 1, 0), launch))
    return nodes


def _destroy(device: "GpuDevice", handles: list[tuple[str, Any]]) -> None:
    """After a fork or a fault there is nothing left to free."""
    with suppress(DeviceError), device._current() as call:
        for name, handle in reversed(handles):
            call(name, handle)
