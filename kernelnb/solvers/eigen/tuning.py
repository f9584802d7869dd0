"""The sizes and costs that tune the eigensolvers.

They decide how soon an answer comes. Limits that accuracy needs stand beside their code.
"""

# ---- On the whole matrix ----

# A larger eigendecomposition runs on a thread of its own, so that Ctrl-C can leave it.
LARGEST_QUICK_EIGH = 1500
# With so many rows for each pair, LAPACK is quicker if it finds only those pairs.
ROWS_PER_PAIR = 14
# Up to this many rows, ARPACK's one vector at a time beats a block iteration.
MOST_ROWS_FOR_LANCZOS, LANCZOS_RESTARTS = 1000, 30

# ---- Block Davidson ----

# Iterating pays from so many rows on, and so many for each vector of the block.
FEWEST_ROWS_TO_ITERATE, ROWS_PER_VECTOR = 200, 15
# The limit on passes over the matrix, unless the user sets one.
DEFAULT_PASSES = 1000
# The basis holds so many blocks, or vectors if that is more. A restart retains a fraction of it.
BLOCKS_HELD, FEWEST_VECTORS_HELD, RESTART_FRACTION = 10, 80, 0.4
# The rank of the approximation that starts and preconditions the iteration.
ROWS_PER_PIVOT, MOST_PIVOTS = 20, 640
# The error of float32 is probed on so many rows. Its product costs so much per value and output.
PROBED_ROWS, FLOPS_PER_FLOAT32_OUTPUT = 128, 1.7
