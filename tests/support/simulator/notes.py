"""The text and options behind each binary. They are on disk, as a later process may load it."""

import ctypes
import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from .binaries import Binary, image_at
from .store import SimulatorError, digest, made, root


class Program(NamedTuple):
    source: str
    headers: dict[str, str]
    options: list[str]


class Note(NamedTuple):
    source: str
    headers: str  # the name of their folder under headers/
    options: list[str]
    binary: Binary


def _path(image: bytes) -> Path:
    return root() / "notes" / f"{digest(image)}.json"


def save(program: Program, image: bytes, binary: Binary) -> None:
    def write_headers(folder: Path) -> None:
        for name, text in program.headers.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    headers = made("headers", digest(program.headers), write_headers).name
    buffer = ctypes.create_string_buffer(bytes(image))
    path = _path(image_at(ctypes.addressof(buffer)))  # exactly the bytes that a driver would read
    path.parent.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        json.dump(Note(program.source, headers, program.options, binary), file)
    os.replace(file.name, path)


def load(image: bytes) -> Note:
    try:
        return Note(*json.loads(_path(image).read_text()))
    except FileNotFoundError:
        raise SimulatorError(
            f"this image is damaged, or was not compiled under the simulator that keeps {root()}; "
            "if it came from the kernel cache, delete FUSE_CACHE_DIR"
        ) from None
