"""Library functions that are wrapped while a function is recorded, where it can reach them."""

import math
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from fuse.base.settings import current
from fuse.base.varying import Varying

# Their results follow from something that capture cannot watch.
_UNREPEATABLE = {
    "builtins": "input open",
    "numpy": "fromfile genfromtxt load loadtxt",
    "numpy.random": "default_rng",
    "os": "getenv urandom",
    "secrets": "choice randbelow randbits token_bytes token_hex",
    "time": "monotonic monotonic_ns perf_counter perf_counter_ns process_time time time_ns",
}
MODULES = frozenset([*_UNREPEATABLE, "math"])
# These take `float(x)`, which a run-time number cannot give.
_MATH = {id(function) for function in vars(math).values() if callable(function)}


def is_unrepeatable(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    homes = [home for home, names in _UNREPEATABLE.items() if name in names.split()]
    return any([getattr(sys.modules.get(home), name, None) is function for home in homes])


def is_wrapped(function: Any) -> bool:
    return id(function) in _MATH or is_unrepeatable(function)


def wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """Other threads see the wrapper too, and for them it only passes the call on."""

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        capture = cast(Any, current().capture)
        if capture and id(function) not in _MATH:
            seeds = [*args, *kwargs.values()] if function.__name__ == "default_rng" else []
            if all([seed is None for seed in seeds]):
                capture.doubt_line(f"calls {function.__name__}")
        elif capture and not kwargs and any([isinstance(arg, Varying) for arg in args]):
            return capture.at_each_call(function, *args)
        return function(*args, **kwargs)

    return wrapper
