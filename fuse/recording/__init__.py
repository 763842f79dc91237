"""Turning what users do to an array into nodes, with NumPy's types and errors."""
