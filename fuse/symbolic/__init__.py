"""From SymPy's expressions to array code, and back."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """The first release's pickles look here for what is now in `lambdifying`."""
    if name not in ("Lambdified", "lambdify"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("fuse.symbolic.lambdifying"), name)
