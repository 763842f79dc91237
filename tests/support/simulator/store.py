"""The simulator's files on disk, which processes share and which may be deleted between runs."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent


class SimulatorError(RuntimeError):
    """The simulator cannot run, or cannot build a kernel."""


def root() -> Path:
    return Path(os.environ.get("FUSE_SIM_DIR") or HERE.parents[2] / "build/simulator").resolve()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def texts(folder: str) -> dict[str, str]:
    return {path.name: path.read_text() for path in sorted((HERE / folder).iterdir())}


def made(kind: str, key: str, make: Callable[[Path], None]) -> Path:
    """The folder for a key, which `make` fills once, however many processes ask for it."""
    folder = root() / kind / key
    done = folder / "done"
    if not done.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(folder.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                done.touch()
    return folder


def run(command: Sequence[str | Path], doing: str) -> None:
    try:
        result = subprocess.run(command, capture_output=True, text=True)
    except FileNotFoundError:
        raise SimulatorError(f"{doing} needs {command[0]}, which is not installed") from None
    if result.returncode:
        raise SimulatorError(f"{doing} failed:\n{result.stderr[:4000]}")
