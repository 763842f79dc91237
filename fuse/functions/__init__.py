"""NumPy's functions, by subject, in the form that records them."""
