"""Reads each kernel's parameter layout and launch bounds from the real compilers' output."""

import ctypes
import re
import struct
from collections.abc import Iterator
from typing import Any, TypedDict

import msgpack

ELF = b"\x7fELF"
SHT_NOTE = 7
NT_AMDGPU_METADATA = 32


class Kernel(TypedDict):
    name: str
    sizes: list[int]
    offsets: list[int]
    max_threads: int
    shared_bytes: int


class Binary(TypedDict):
    arch: str  # "sm_90", "compute_90" for PTX, or "gfx942"
    warp_size: int
    kernels: list[Kernel]


def image_at(address: int) -> bytes:
    """The image that a driver is given with no length: an ELF file, or PTX up to a zero byte."""
    if ctypes.string_at(address, 4) != ELF:
        return ctypes.string_at(address)
    header = ctypes.string_at(address, 64)
    segments_at, sections_at = struct.unpack_from("<QQ", header, 32)
    segment_size, segments, section_size, sections = struct.unpack_from("<4H", header, 54)
    end = max(segments_at + segments * segment_size, sections_at + sections * section_size)
    return ctypes.string_at(address, end)


def describe_cuda(image: bytes, ptx: str) -> Binary:
    kernels = []
    shared = re.findall(r"\.shared \.align \d+ \.[a-z](\d+) ([\w$]+)(?:\[(\d+)\])?;", ptx)
    for name, parameters, body in re.findall(
        r"(?s)\.entry (\w+)\((.*?)\)(.*?)(?=\.entry |\Z)", ptx
    ):
        sizes, offsets, end = [], [], 0
        for parameter in filter(str.strip, parameters.split(",")):
            width = _number(r"\.[bsuf](\d+)", parameter, 0) // 8
            alignment = _number(r"\.param \.align (\d+)", parameter, width)
            offsets.append(end + -end % alignment)
            sizes.append(width * _number(r"\[(\d+)\]", parameter, 1))
            end = offsets[-1] + sizes[-1]
        used = [int(bits) // 8 * int(n or 1) for bits, symbol, n in shared if symbol in body]
        kernels.append(
            Kernel(
                name=name,
                sizes=sizes,
                offsets=offsets,
                max_threads=_number(r"\.maxntid (\d+)", body, 1024),
                shared_bytes=sum(used),
            )
        )
    kind = "sm" if image.startswith(ELF) else "compute"
    version = _number(r"\.target sm_(\d+)", ptx, 0)
    return Binary(arch=f"{kind}_{version}", warp_size=32, kernels=kernels)


def describe_amd(image: bytes) -> Binary:
    metadata = amd_metadata(image)
    kernels, warp_size = [], 64
    for kernel in metadata["amdhsa.kernels"]:
        given = [a for a in kernel.get(".args", []) if not a[".value_kind"].startswith("hidden")]
        warp_size = kernel[".wavefront_size"]
        kernels.append(
            Kernel(
                name=kernel[".name"],
                sizes=[argument[".size"] for argument in given],
                offsets=[argument[".offset"] for argument in given],
                max_threads=kernel[".max_flat_workgroup_size"],
                shared_bytes=kernel[".group_segment_fixed_size"],
            )
        )
    arch = metadata["amdhsa.target"].partition("--")[2].partition(":")[0]
    return Binary(arch=arch, warp_size=warp_size, kernels=kernels)


def amd_metadata(image: bytes) -> dict[str, Any]:
    """A code object's description of itself, as LLVM's AMDGPU manual lays it out."""
    return next(msgpack.unpackb(data) for kind, data in _notes(image) if kind == NT_AMDGPU_METADATA)


def _notes(image: bytes) -> Iterator[tuple[int, bytes]]:
    (table,) = struct.unpack_from("<Q", image, 40)
    entry_size, entries = struct.unpack_from("<HH", image, 58)
    for entry in range(table, table + entries * entry_size, entry_size):
        section_kind, at, size = struct.unpack_from("<4xI16xQQ", image, entry)
        end = at + size
        while section_kind == SHT_NOTE and at < end:
            name_size, data_size, kind = struct.unpack_from("<III", image, at)
            at += 12 + name_size + -name_size % 4
            yield kind, image[at : at + data_size]
            at += data_size + -data_size % 4


def _number(pattern: str, text: str, otherwise: int) -> int:
    found = re.search(pattern, text)
    return int(found[1]) if found else otherwise
