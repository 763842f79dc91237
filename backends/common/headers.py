"""The text of the prelude, for compilers and for cache keys."""

import hashlib
from functools import cache
from pathlib import Path

import fuse_prelude


def prelude_dir() -> Path:
    return Path(str(fuse_prelude.__file__)).parent


@cache
def headers() -> dict[str, str]:
    """Every source file of the prelude, by the name that includes it."""
    root = prelude_dir()
    paths = sorted(path for path in root.rglob("*") if path.suffix in (".h", ".cpp"))
    return {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in paths}


@cache
def prelude_hash() -> str:
    return hashlib.sha256("\0".join(map("\0".join, headers().items())).encode()).hexdigest()
