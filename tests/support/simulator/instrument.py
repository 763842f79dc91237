"""Puts a call to the driver before every memory access in a kernel's unoptimised LLVM IR.

The IR states each access's size and the alignment that its type promises, which is what a GPU
compiler relies on. The host compilers' sanitizers miss some struct copies, and a vector
access is one.
"""

import re

WRITE, READ, ATOMIC = range(3)  # sim::Access

_POINTER = r"[%@][\w.$-]+|null|(?:getelementptr|inttoptr)[a-z ]*\(.*?\)"
_LOAD = re.compile(
    rf"load (atomic )?(?:volatile )?(.+?), ptr ({_POINTER})(?: \w+)?, align (\d+)(?:,|$)"
)
_STORE = re.compile(
    rf"store (atomic )?(?:volatile )?(<.*?>|\{{.*?\}}|\[.*?\]|\S+) .+?, ptr ({_POINTER})"
    r"(?: \w+)?, align (\d+)(?:,|$)"
)
_BULK_POINTER = re.compile(rf"ptr (?:align (\d+) )?({_POINTER}), ")
_BULK_SIZE = re.compile(r"i64 (\S+), i1 \w+\)")
_BY_VALUE = re.compile(rf"byval\((.+?)\) align (\d+) ({_POINTER})")
_FIELD = re.compile(r"getelementptr [^,]+, ptr (%[\w.]+)(?:, i\d+ \d+)*$")


def _size_of(kind: str) -> str:
    return f"ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)"


def _accesses(instruction: str) -> list[tuple[str, str, str, int]]:
    """The pointer, size, alignment and kind of each access that an instruction makes."""
    if instruction.startswith(("load ", "store ")):
        pattern, access = (_LOAD, READ) if instruction[0] == "l" else (_STORE, WRITE)
        found = pattern.match(instruction)
        if not found:
            raise ValueError(f"cannot read this LLVM instruction: {instruction}")
        atomic, kind, pointer, alignment = found.groups()
        return [(pointer, _size_of(kind), alignment, ATOMIC if atomic else access)]
    if instruction.startswith("call void @llvm.mem"):  # memcpy, memmove and memset
        size = _BULK_SIZE.findall(instruction)[-1]
        ends = zip(_BULK_POINTER.findall(instruction), (WRITE, READ))
        return [(pointer, size, alignment or "1", access) for (alignment, pointer), access in ends]
    if "byval(" in instruction:
        copies = _BY_VALUE.findall(instruction)
        return [(pointer, _size_of(kind), alignment, READ) for kind, alignment, pointer in copies]
    return []


def instrument(ir: str) -> str:
    lines = []
    local: set[str] = set()  # a function's own variables, and their fields, need no check
    checked = False
    for line in ir.splitlines():
        if line.startswith("define "):
            local.clear()
            checked = "@_ZN3sim4Call" not in line  # that one reads the driver's own memory
        elif checked and line.startswith("  "):
            result, _, instruction = line[2:].rpartition(" = ")
            field = _FIELD.match(instruction)
            if instruction.startswith("alloca ") or (field and field[1] in local):
                local.add(result)
            for pointer, size, alignment, access in _accesses(instruction):
                if pointer not in local:
                    arguments = f"ptr {pointer}, i64 {size}, i64 {alignment}, i32 {access}"
                    lines.append(f"  call void @sim_access({arguments})")
        lines.append(line)
    return "\n".join([*lines, "declare void @sim_access(ptr, i64, i64, i32) nonlazybind"])
