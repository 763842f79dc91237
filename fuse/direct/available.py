"""What the rest of fuse imports from this package, or stand-ins where it is not compiled."""

from importlib import import_module
from typing import Any

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython


def _declined(*args: Any) -> Any:
    return None


# Compiled callers reach these through their .pxd instead.
Loops = assigned = computed = item = product = selected = written_by = _declined

added_at: Any = _declined
bytes_at: Any = _declined
chain_of: Any = _declined
from_list: Any = _declined
placed: Any = _declined
serve_buffers: Any = _declined
streamline: Any = _declined
strided_in: Any = _declined
BY_FUNCTION: dict[Any, Any] = {}
if cython.compiled:
    from fuse.direct import chains, classes, creation, functions, indexing, memory, scatters

    added_at, placed = scatters.added_at, indexing.placed
    bytes_at, strided_in = memory.bytes_at, memory.strided_in
    serve_buffers, streamline = classes.serve_buffers, classes.streamline
    chain_of, from_list, BY_FUNCTION = chains.chain_of, creation.from_list, functions.BY_FUNCTION


def draws_for(name: str, bits: Any) -> Any:
    """A program that draws nothing is spared the import."""
    return import_module("fuse.direct.draws").for_method(name, bits) if cython.compiled else None
