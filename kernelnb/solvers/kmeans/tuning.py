"""The sizes and costs that tune k-means.

They trade time and memory against the quality of an approximation. Limits that correctness needs
stand beside their code.
"""

# Rows whose nearest centres are found together, in a core's own cache.
ROWS_IN_CACHE = 1024
# A band of rows has about so many products with the centres, and at least so many rows.
PRODUCTS_AT_ONCE, FEWEST_BAND_ROWS = 1 << 21, 4096
# Up to this many rows are put in an order of their own before seeds are drawn, at a quadratic cost.
MOST_ROWS_TO_ORDER = 2048
# A centre that is measured locally uses at most so many landmarks, in blocks of so many values.
MOST_LOCAL_LANDMARKS, LOCAL_VALUES_AT_ONCE = 256, 1 << 20
