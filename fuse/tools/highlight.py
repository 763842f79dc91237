"""Colouring generated source by what a reader looks for: memory access, operations, types."""

import re
from collections.abc import Callable
from html import escape

# Mid tones, which show on light and dark backgrounds, and the nearest terminal colours.
_COLOURS = {
    "comment": ("#858d98", 2),
    "memory": ("#d9730d", 33),
    "keyword": ("#a26bdb", 35),
    "type": ("#1f9d74", 32),
    "call": ("#3b86e0", 36),
}
_TOKENS = re.compile(
    r"(?P<comment>//.*|^#.*)"
    r"|(?P<memory>\b(?:load|store|gather|scatter)(?=\())"
    r"|(?P<keyword>\b(?:auto|const|extern|if|namespace|return|struct|FUSE_[A-Z]+)\b)"
    r"|(?P<type>\b(?:bool|[iufc](?:8|16|32|64|128)|[A-Z]\w+)\b)"
    r"|(?P<call>\b(?!splat)\w+(?=[(<]))"
    r"|\w+|[^\w/#]+|.",
    re.MULTILINE,
)


def _paint(source: str, quote: Callable[[str], str], template: str) -> str:
    def token(match: re.Match[str]) -> str:
        text = quote(match[0])
        return template.format(*_COLOURS[match.lastgroup], text) if match.lastgroup else text

    return _TOKENS.sub(token, source)


def as_html(source: str) -> str:
    return _paint(source, escape, '<span style="color:{0}">{2}</span>')


def as_ansi(source: str) -> str:
    return _paint(source, str, "\x1b[{1}m{2}\x1b[0m")
