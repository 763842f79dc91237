"""The array class, and how calls and memory pass between fuse and NumPy."""
