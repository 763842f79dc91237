"""The text of the prelude, for compilers and for cache keys."""

import hashlib
from functools import cache
from pathlib import Path

import fuse_prelude


def prelude_dir() -> Path:
    return Path(str(fuse_prelude.__file__)).parent


@cache
def headers() -> dict[str, str]:
    """Every source file of the prelude, by name."""
    paths = sorted(path for path in prelude_dir().iterdir() if path.suffix in (".h", ".cpp"))
    return {path.name: path.read_text(encoding="utf-8") for path in paths}


@cache
def prelude_hash() -> str:
    return hashlib.sha256("\0".join(map("\0".join, headers().items())).encode()).hexdigest()
