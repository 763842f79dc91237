"""What routines know about a GPU. A real device fills this in from its driver."""

from typing import NamedTuple


class Hardware(NamedTuple):
    name: str
    warp_size: int
    processors: int
    processor_threads: int  # the most that are resident on one processor
    max_block: int  # threads
    max_grid: int  # blocks
    max_grid_threads: int
    shared_bytes: int  # for one block

    @property
    def threads(self) -> int:
        """How many threads fill the device."""
        return self.processors * self.processor_threads

    def max_blocks(self, block: int) -> int:
        return min(self.max_grid, self.max_grid_threads // block)


# CUDA limits a grid's blocks alone; HIP limits its threads too.
CUDA_GRID_THREADS = 2**63
HIP_GRID_THREADS = 2**32 - 1

# These stand in for a device when a kernel is only compiled or shown.
H100 = Hardware("NVIDIA H100", 32, 132, 2048, 1024, 2**31 - 1, CUDA_GRID_THREADS, 48 << 10)
MI300X = Hardware("AMD Instinct MI300X", 64, 304, 2048, 1024, 2**31 - 1, HIP_GRID_THREADS, 64 << 10)
