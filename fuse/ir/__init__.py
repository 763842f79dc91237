"""The recorded graph, the memory behind its loads, and its structure apart from that data."""
