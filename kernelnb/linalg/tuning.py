"""The sizes and costs that tune the linear algebra.

They trade time and memory against the quality of an approximation. Limits that correctness needs
stand beside their code.
"""

# ---- Dense matrices ----

# A Gram matrix is added up from so many rows at a time.
ROWS_PER_PRODUCT = 4096
# A task of a triangular solve takes so many outputs, and one of a product about so many values.
OUTPUTS_PER_TASK, VALUES_PER_TASK = 128, 1 << 20
# LAPACK is done with so many entries, or a factorisation with so many flops, before anyone could
# press Ctrl-C.
MOST_QUICK_ENTRIES, MOST_QUICK_FLOPS = 1 << 18, 1e9
# Partial results of a least-squares reduction are stacked until so many times taller than wide.
STACK_HEIGHT = 4
# An inverse's tasks have at most so many rows. A solve for many rows takes so many columns a step.
MOST_ROWS_PER_INVERSE_TASK, SOLVE_WIDTH = 1024, 192


def band_height(size: int) -> int:
    """Bands are tall enough for efficient products, and many enough to keep the threads busy."""
    return 128 if size < 1500 else 256 if size < 8000 else 512


# ---- Products with a band ----

# The piece of the band that is packed at a time, and the least work and rows that repay it.
PACKED_DEPTH, PACKED_WIDTH = 256, 256
FEWEST_PACKED_TERMS, FEWEST_ROWS_TO_PACK = 1 << 21, 48

# ---- Products with few columns ----

# Outside these sizes, BLAS is quicker.
FEWEST_SKINNY_COLUMNS, MOST_SKINNY_COLUMNS, FEWEST_SKINNY_VALUES = 2, 128, 50_000
# The piece of a tile that is held in cache.
PIECE_HEIGHT, PIECE_WIDTH = 64, 256
# The processor does not foresee a walk down a column, so entries are fetched so many steps early.
PREFETCH_STEPS = 24

# ---- Products with kernel matrices ----

SYMMETRIC_TILE_HEIGHT, SYMMETRIC_TILE_WIDTH = 256, 2048
# A linear product reads each row twice, and is bound by memory.
FLOPS_PER_LINEAR_CYCLE = 1000.0
# With many outputs, one tile of kernel values stays in a core's own cache while all read it.
TILE_HEIGHT, TILE_WIDTH = 256, 512
# Fewer rows do not repay a look at whether the factors are triangular.
FEWEST_ROWS_FOR_TRIANGLE = 64

# ---- Pivoted Cholesky ----

# Bounds on the candidates of one round.
FEWEST_CANDIDATES, MOST_CANDIDATES = 10, 160
# For each pivot, a selective round draws so many candidates and tries them on so many rows. One
# more candidate for every so many pivots is the row that is explained worst.
DRAWS_PER_PIVOT, TEST_ROWS_PER_PIVOT, PIVOTS_PER_OUTLIER = 3, 4, 8
# Always taking the most novel would favour outliers, so the first that is this near it is taken.
NEAR_BEST = 0.7
# Fractions: rows are remote if so much of their k(x, x) is left, and rare below so much weight.
REMOTE, RARE = 0.95, 0.1
# An elimination's tasks have about so many flops, within these bounds on their rows.
FLOPS_PER_TASK, FEWEST_TASK_ROWS, MOST_TASK_ROWS = 1 << 23, 384, 2048
PIVOTS_PER_TASK = 256
# A factor that only preconditions may take this fraction of the machine's memory.
FACTOR_MEMORY_FRACTION = 1 / 4

# ---- Vecchia's approximation ----

# Each block of so many rows is conditioned on so many earlier ones.
VECCHIA_BLOCK, VECCHIA_NEIGHBOURS = 128, 896
# A kernel is narrow if, on so many rows, the last of those neighbours has about this correlation.
ROWS_FOR_WIDTH, NARROW = 31, 0.12

# ---- Sampling ----

ROWS_RANKED_AT_ONCE = 1 << 14
