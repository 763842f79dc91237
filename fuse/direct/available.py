"""What the rest of fuse imports from this package, or stand-ins where it is not compiled."""

from typing import Any

try:
    import cython
except ImportError:
    from fuse.base import uncompiled as cython


def _declined(*args: Any) -> Any:
    return None


# Compiled callers reach these through their .pxd instead.
Loops = assigned = computed = item = product = selected = updated = _declined

from_list: Any = _declined
serve_buffers: Any = _declined
streamline: Any = _declined
BY_FUNCTION: dict[Any, Any] = {}
if cython.compiled:
    from fuse.direct import classes, creation, functions

    from_list, streamline = creation.from_list, classes.streamline
    serve_buffers = classes.serve_buffers
    BY_FUNCTION = functions.BY_FUNCTION
