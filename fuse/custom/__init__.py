"""Users' own C: elementwise ops and whole GPU kernels."""
