"""From SymPy's expressions to array code, and back."""
