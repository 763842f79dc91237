"""Naming the user's line in a message. Nothing else in fuse looks at frames."""

import sys
from pathlib import Path

PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]


def user_line() -> str:
    """The file and line, outside fuse, that is running now."""
    frame = sys._getframe()
    while frame.f_code.co_filename.startswith(PACKAGE) and (caller := frame.f_back):
        frame = caller
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
