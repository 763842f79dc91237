"""Making a GPU skip a write whose index or value fails a check, as NumPy would have raised first.

The host cannot wait to find out, so the write takes one boolean in the device's memory:

    a += x[i]      ->  a = where(failed, a, a + x[i])
    a[i] = x       ->  a scatter whose mask includes `not failed`

For a check that is yet to run, `failed` is a reduction of its test. For one that was launched, one
thread fetches its flag, since the host's memory is too slow for all threads to read. `failed` is
computed at once and carries the write's notice, so there is one however often the rest is computed.
"""

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from fuse.base.backend import Device
from fuse.base.elements import BOOL
from fuse.base.layout import whole
from fuse.base.primitives import CHECK, GUARD, LOAD, MAX, WHERE
from fuse.base.traversal import post_order
from fuse.engine.runtime import compute
from fuse.ir.flags import Flag, as_notices, merged
from fuse.ir.graph import Node, copy_of, load, may_fail
from fuse.ir.storage import Buffer, Stored
from fuse.recording import recorder


def failure(values: Sequence[Any], old: Node, beside: Sequence[Node] = ()) -> Node | None:
    """Whether a check behind `values` fails, as a 0-d load; None if none can. Needs the lock.

    Those behind `old`, the array that is written, do not count: it has no values to keep then.
    Where this takes a kernel, `beside` may share it.
    """
    causes = _causes(values, old)
    for cause in _causes([old], None) if causes else ():
        causes.pop(cause, None)
    if not causes:
        return None
    flags = tuple([cause for cause in causes if type(cause) is Flag])
    tests = [_anywhere(cause) for cause in causes if type(cause) is Node]
    stored = _verdict(old.device, flags) if flags else None
    if tests:
        failed = _any_of(tests + ([load(stored)] if stored else []))
        compute([*beside, failed])
        stored = failed.data
    assert stored is not None
    own = _boolean_at(old.device, stored.pointer, stored.buffer.owner)  # writes share a verdict
    own.buffer.flags = as_notices(old.device, flags + stored.buffer.flags)
    return load(own)


def guarded(failed: Node, old: Node, value: Node) -> Node:
    return recorder.inner(recorder.elementwise(WHERE, (failed, old, value), old.dtype, GUARD))


def unless(failed: Node | None, mask: Any = np.True_) -> Any:
    """A scatter's mask."""
    if failed is None:
        return mask
    passed = recorder.step("logical_not", failed)
    return recorder.step("logical_and", passed, mask) if type(mask) is Node else passed


def _causes(values: Sequence[Any], skipped: Node | None) -> dict[Node | Flag, None]:
    """The pending checks that these values depend on, and the flags of the others."""

    def doubtful(args: Sequence[Any]) -> list[Node]:
        return [arg for arg in args if may_fail(arg) and arg is not skipped]

    def behind(node: Node) -> list[Node]:
        return doubtful(node.args[1:2] if node.data is GUARD else node.args)

    found: list[Node | Flag] = []
    for node in post_order(doubtful(values), behind):
        if node.op is CHECK and node.args[1].size:
            found.append(node)
        elif node.op is LOAD:
            found += [flag for flag in node.data.buffer.flags if flag.may_spoil]
    return dict.fromkeys(found)


def _anywhere(check: Node) -> Node:
    test = check.args[1]
    found = recorder.inner(recorder.reduce(MAX, test, range(len(test.shape))))
    return recorder.reshape(recorder.check(found, found, check.data), ())


def _any_of(tests: Iterable[Node]) -> Node:
    return copy_of(reduce(partial(recorder.step, "logical_or"), tests))


def _boolean_at(device: Device, pointer: int, owner: Any = None) -> Stored:
    return Stored(Buffer(device, owner, 1, pointer, pinned=True), whole(()), BOOL)


def _verdict(device: Device, flags: tuple[Flag, ...]) -> Stored:
    """Whether one of these flags is set, in the device's memory."""

    def is_set(flag: Flag) -> Node:
        if flag.verdict is not None:
            return load(flag.verdict)
        if flag.is_settled:
            return recorder.full(np.bool_(flag.fault is not None), (), device)
        return load(_boolean_at(device, flag.word))  # its low byte

    def behind(flag: Flag) -> list[Flag]:
        return [each for each in flag.sources if each.sources and each.verdict is None]

    # A launch for each merged flag, so that a long chain of checks needs no large kernel.
    root = flags[0] if len(flags) == 1 else merged(device, flags)
    for flag in post_order([root] if root.verdict is None else [], behind):
        compute([node := _any_of(map(is_set, flag.sources or [flag]))])
        flag.verdict = node.data
    verdict: Stored = root.verdict
    return verdict
