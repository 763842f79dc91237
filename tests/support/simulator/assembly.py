"""Turns inline PTX into calls of kernel/matrix.h, so that the instructions' own text is tested.

asm volatile("cp.async.wait_group %0;" : : "n"(N))    becomes    sim::ptx::cp_async_wait_group(N)
"""

import re

_STATEMENT = re.compile(r'asm volatile\(\s*((?:"[^"]*"\s*)+)(:[^;]*)\);')
_OPERAND = re.compile(r'"[=+]?\w"\(([^()]*)\)')


def as_calls(text: str) -> str:
    def call(statement: re.Match[str]) -> str:
        instruction = "".join(re.findall(r'"([^"]*)"', statement[1])).rstrip(";")
        opcode, _, rest = instruction.partition(" ")
        operands = _OPERAND.findall(statement[2])
        arguments = [
            operands[int(number)] if is_operand else number
            for is_operand, number in re.findall(r"(%?)(\d+)", rest)
        ]
        return f"::sim::ptx::{opcode.replace('.', '_')}({', '.join(arguments)});"

    return _STATEMENT.sub(call, text)
