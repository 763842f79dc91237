# cython: annotation_typing=False, auto_pickle=False
"""Keeping NumPy's own `shuffle` from losing the rows of a fuse array.

It takes any array but NumPy's for a list, and swaps its items. Rows are views, so a swap copies one
over the other. NumPy offers no way in, but it asks for the length and then warns, so for an array
of several axes that warning is made an error.
"""

import warnings

_several_axes = False
_warnings = vars(warnings)


class _AboutRows:
    """In place of a filter's regular expression."""

    pattern = "(?!)"  # for libraries that copy the filters to their workers: it matches nothing

    def match(self, text: str) -> bool:
        return _several_axes and text.startswith("you are shuffling a 'Array'")


_FILTER = ("error", _AboutRows(), UserWarning, None, 0)


def note_length(ndim: int) -> None:
    global _several_axes
    _several_axes = ndim > 1
    if not _several_axes:
        return
    filters: list[object] = _warnings["filters"]
    if not (filters and filters[0] is _FILTER):
        filters[:] = [_FILTER, *[each for each in filters if each is not _FILTER]]
