"""The sizes that tune the search for neighbours. No result depends on them."""

# A block is scanned while it is still in cache, and outweighs the Python that asks for it.
BLOCK_VALUES = 1 << 18
# The rows of a band share the work of packing each column.
BAND = 256
# Near ties are compared on whole rows of several operators: at most so many values, and rows.
TIE_VALUES, TIE_ROWS = 1 << 21, 64
