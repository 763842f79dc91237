"""Lazy arrays that run each chain of operations as one generated kernel."""
