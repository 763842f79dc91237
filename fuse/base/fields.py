"""Fields of a NumPy array. Compiled code reads them from its C struct instead: see fields.pxd."""

from operator import attrgetter

size_of, dtype_of, base_of = attrgetter("size"), attrgetter("dtype"), attrgetter("base")
