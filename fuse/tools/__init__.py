"""Seeing what runs: explain, profile, compare and the demo."""
