"""NumPy's names alone, on fuse: `import fuse.numpy as np` is the one edit that a program needs.

Each name means what it does in NumPy, also where fuse's own differs: `asarray` does not copy a
NumPy array, and `argsort` breaks ties as NumPy's does.
"""

from typing import Any as _Any

import numpy as _np

from fuse import pickling as _pickling
from fuse.frontend import conversion as _conversion
from fuse.frontend import mirror as _mirror
from fuse.frontend.arrays import Array as _Array


def _asarray(
    a: _Any,
    dtype: _Any = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    like: _Any = None,
) -> _Any:
    """Convert to an array. A NumPy array or a mapped file is not copied, so writes reach it."""
    if type(a) is _Array:
        return _conversion.asarray(a, dtype, order, device=device, copy=copy)
    return _conversion.array(a, dtype, copy=copy, order=order, device=device)


asarray = _mirror.Namesake(_asarray, _np.asarray, __name__, "asarray")
argsort = _mirror.Routed(_np.argsort)
save, savez, savez_compressed = (
    _mirror.Routed(_pickling.WithPlainPickles(_function))
    for _function in (_np.save, _np.savez, _np.savez_compressed)
)

__path__: list[str] = []  # `frontend.mirror` makes the submodules
__all__ = list(_np.__all__)
__getattr__, __dir__ = _mirror.numpy_names(globals())
