"""Compiled code on disk. The cache only ever saves time: any fault in it is a miss.

An entry is one file, named by its key, that holds a checksum of key and contents and then the
contents. Files are reached through a descriptor of the folder, so the folder whose owner was
checked is the one that is used.
"""

import hashlib
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from fuse.base.counters import counters

from .headers import prelude_hash

MAX_BYTES = 512 << 20
MAX_ENTRIES = 8192
WRITES_PER_TRIM = 32

# The folder may be one of the user's own, so files with other names are never touched.
_OURS = re.compile(r"[0-9a-f]{64}\.fuse(\.[0-9a-f]{16})?")
_CHECKSUM_BYTES = 32

_building: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
_warned: dict[Path, object] = {}
_lock = threading.Lock()
_writes = 0


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    _building.clear()


os.register_at_fork(after_in_child=_after_fork)


def cache_dir() -> Path:
    if chosen := os.environ.get("FUSE_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual), "fuse")


def entry_name(key_parts: Sequence[str]) -> str:
    return hashlib.sha256(ascii([prelude_hash(), *key_parts]).encode()).hexdigest() + ".fuse"


def lookup(key_parts: Sequence[str], count: bool = True) -> bytes | None:
    """What is on disk for this key and this prelude, without waiting for anyone to build it."""
    try:
        contents = _read(entry_name(key_parts))
    except OSError:
        return None
    counters.disk_hits += count
    return contents


def store(key_parts: Sequence[str], contents: bytes) -> None:
    _write(entry_name(key_parts), contents)


def cached(key_parts: Sequence[str], build: Callable[[], bytes], count: bool = True) -> bytes:
    """What `build` gave for this key and this prelude, calling it only if that is not on disk."""
    name = entry_name(key_parts)
    with _lock:
        building = _building.setdefault(name, threading.RLock())
    with building:
        with suppress(OSError):
            contents = _read(name)
            counters.disk_hits += count
            return contents
        contents = build()
        counters.compiles += count
        try:
            _write(name, contents)
        except OSError as error:
            _warn_once(error)
        return contents


def cache_info() -> tuple[int, int]:
    """The number of entries, and their size in bytes."""
    try:
        with _folder() as folder:
            sizes = [size for _, size, _ in _entries(folder)]
    except OSError:
        return 0, 0
    return len(sizes), sum(sizes)


def clear_cache() -> None:
    with suppress(FileNotFoundError), _folder() as folder:
        _trim(folder, 0, 0)


@contextmanager
def _folder() -> Iterator[int]:
    descriptor = os.open(cache_dir(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        _check_private(descriptor)
        yield descriptor
    finally:
        os.close(descriptor)


def _check_private(descriptor: int) -> None:
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError("other users can write to it")


def _checksum(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()


def _read(name: str) -> bytes:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with _folder() as folder:
        with open(name, "rb", opener=lambda path, _: os.open(path, flags, dir_fd=folder)) as file:
            _check_private(file.fileno())
            data = file.read() or b""
        checksum, contents = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        if checksum != _checksum(name, contents):
            raise OSError("damaged entry")
        with suppress(OSError):
            os.utime(name, dir_fd=folder)  # the least recently used go first
    return contents


def _write(name: str, contents: bytes) -> None:
    global _writes
    cache_dir().mkdir(0o700, parents=True, exist_ok=True)
    draft = f"{name}.{os.urandom(8).hex()}"
    with _folder() as folder:
        try:
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with open(descriptor, "wb") as file:
                file.write(_checksum(name, contents) + contents)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(OSError):
                os.unlink(draft, dir_fd=folder)
        if _writes % WRITES_PER_TRIM == 0:
            _trim(folder, MAX_ENTRIES, MAX_BYTES)
        _writes += 1


def _entries(folder: int) -> list[tuple[int, int, str]]:
    """The time, size and name of each entry or abandoned draft, newest first."""
    found = []
    for name in filter(_OURS.fullmatch, os.listdir(folder)):
        with suppress(FileNotFoundError):
            status = os.lstat(name, dir_fd=folder)
            found.append((status.st_mtime_ns, status.st_size, name))
    return sorted(found, reverse=True)


def _trim(folder: int, max_entries: int, max_bytes: int) -> None:
    total = 0
    for kept, (_, size, name) in enumerate(_entries(folder)):
        total += size
        if kept >= max_entries or total > max_bytes:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)


def _warn_once(error: OSError) -> None:
    if _warned.setdefault(path := cache_dir(), mark := object()) is mark:
        warnings.warn(
            f"fuse cannot keep compiled kernels in {path} ({error.strerror or error}), so each "
            "process compiles its own. Set FUSE_CACHE_DIR to a folder that only you can write to.",
            RuntimeWarning,
            stacklevel=2,
        )
