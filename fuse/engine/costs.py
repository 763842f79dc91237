"""The cost model: five facts about a machine, and the limits that follow from them.

Work is counted in additions of one element; `base.ops` gives each operation's. The sixth fact is
the option `min_kernel_size`: the elements that NumPy gets through while fuse starts a kernel.
docs/architecture.md explains each.
"""

from fuse.base.ops import COSTLY

# A trip to memory and back costs this much work for each element.
STORE = COSTLY
# Data of up to this many bytes stays in a core's own cache, where NumPy copies as fast as a kernel.
CACHE_BYTES = 2 << 20
# The work for each element past which a kernel gains nothing by growing, and compiles slowly.
KERNEL_WORK = 448
# NumPy gets through this much work while a graph is planned for a new size.
PLAN_WORK = 1 << 22
# The memory that one array may cost beyond what NumPy would hold, to save time.
SPARE_BYTES = 64 << 20

# The cache that the cores share.
SHARED_CACHE_BYTES = 16 * CACHE_BYTES
# Inputs that only pending work keeps alive are slow to read again once they pass this.
HOARD_BYTES = 2 * CACHE_BYTES
# Replaying this much takes as long as loading the compiler and making a first plan.
START_WORK = 8 * PLAN_WORK
# A graph with no period waits this long for one to show, which takes two steps of the loop.
MOST_WORK = 5 * KERNEL_WORK
# A copy of fewer elements is not worth splitting into the slabs around a write.
SLAB_SIZE = CACHE_BYTES // 32
# Ctrl-C cannot stop a CPU kernel that overwrites an array, so more work than this is stored first.
UNINTERRUPTED_WORK = 1 << 30
