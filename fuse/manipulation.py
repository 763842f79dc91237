"""Joining, repeating and rearranging arrays inside kernels."""

__all__: list[str] = []
