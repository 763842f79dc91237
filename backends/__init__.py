"""The devices that run kernels. They see kernels, bytes and pointers, never the graph."""
