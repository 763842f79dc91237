"""The text of the prelude, for compilers and for cache keys."""

import hashlib
import os
from functools import cache
from pathlib import Path

import fuse_prelude


def prelude_dir() -> Path:
    return Path(str(fuse_prelude.__file__)).parent


@cache
def headers() -> dict[str, str]:
    """Every source file of the prelude, by the name that includes it."""
    root, found = str(prelude_dir()), {}
    for folder, _, names in os.walk(root):  # every process pays for this, and pathlib is slower
        for name in names:
            if name.endswith((".h", ".cpp")):
                path = f"{folder}/{name}"
                with open(path, "rb", buffering=0) as file:
                    found[path[len(root) + 1 :]] = file.read().decode()
    return dict(sorted(found.items()))


@cache
def prelude_hash() -> str:
    return hashlib.sha256("\0".join(map("\0".join, headers().items())).encode()).hexdigest()
