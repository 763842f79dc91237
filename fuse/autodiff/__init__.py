"""Reverse-mode differentiation of the recorded graph."""
