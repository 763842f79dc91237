# cython: annotation_typing=False, auto_pickle=False
"""Whether the program has asked to hear of floating-point errors, which kernels cannot report."""

import re
import warnings
from typing import Any

import numpy as np

# NumPy makes a new object here for each `errstate`. Asking `geterr` would cost a microsecond.
_state = np._core._ufunc_config._extobj_contextvar.get  # type: ignore[attr-defined]
_warnings = vars(warnings)

_NUMPYS_WORDS = re.compile(r"(?i)divide|flow|invalid|encountered|nan|empty|freedom|^\.[*+]$")

_known: tuple[Any, Any, bool] = (None, None, False)


def errors_are_watched() -> bool:
    """True if an overflow or the like would raise or call back, under `errstate` or a filter."""
    global _known
    state, filters = _state(), _warnings["filters"]
    known_state, known_filters, answer = _known
    if state is not known_state or filters != known_filters:
        modes = set(np.geterr().values())
        answer = not modes <= {"ignore", "warn"} or ("warn" in modes and _warnings_raise())
        _known = state, list(filters), answer
    return answer


def _warnings_raise() -> bool:
    for action, text, category, module, line in warnings.filters:
        if not issubclass(RuntimeWarning, category):
            continue
        if action == "error":
            if not text or _NUMPYS_WORDS.search(getattr(text, "pattern", "")):
                return True
        elif not (text or module or line):
            return False
    return False
