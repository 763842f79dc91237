"""From a graph's structure to kernels: passes, cuts, and generated source. It sees no data."""
