"""Pickles. They name `restore`, so it stays here, and reads every version that was released."""

from typing import Any

import fuse
from fuse.base.errors import DeviceError

VERSION = 1


def reduced(array: Any) -> tuple[Any, ...]:
    # NumPy pickles the values: as a scalar for a value, and out of band where that is offered.
    return restore, (VERSION, array._value(), array.device)


def restore(version: int, *fields: Any) -> Any:
    """An array on the device that it was on if this machine has that, else on the default."""
    if version != VERSION:
        raise ValueError(
            f"this array was pickled in format {version}, and fuse {fuse.__version__} reads "
            f"format {VERSION}: upgrade fuse"
        )
    values, device = fields
    try:
        array = fuse.asarray(values, device=device)
    except DeviceError:
        array = fuse.asarray(values)
    return array[()] if fuse.isscalar(values) else array
