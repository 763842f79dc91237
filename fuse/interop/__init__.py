"""NumPy's own functions on fuse arrays, and fuse on other libraries' arrays."""
