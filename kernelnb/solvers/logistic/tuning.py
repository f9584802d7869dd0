"""The sizes and costs that tune the logistic solvers.

They decide how soon an answer comes. Limits that accuracy needs stand beside their code.
"""

# ---- The quasi-Newton method ----

# L-BFGS holds so many corrections.
MEMORY = 30
LINE_SEARCH_STEPS = 40
# The Hessian counts as stale once the objective has fallen by this fraction: for one output, and
# for several, where the corrections that a refresh loses are worth more.
STALE_DROP, SHARED_STALE_DROP = 0.003, 0.03
# Otherwise it is refreshed after this many times its cost, or this many times the memory.
FRESH_WAIT = 4
# An iteration is a gain if it cuts the objective or the error to these fractions of their least.
VALUE_PROGRESS, ERROR_PROGRESS = 1 - 1e-6, 0.9
# Iterations without a gain after which rounding has won: in float32, in float64, and in float64
# once the error is acceptable.
FLOAT32_PATIENCE, PATIENCE, LATE_PATIENCE = 3, 50, 15

# ---- The exact solver's approximate Hessian ----

# Its rank makes a refresh cost about so many products. Small problems get the whole Hessian.
PRODUCTS_PER_REFRESH, LEAST_RANK = 3, 256

# ---- The classes' own Hessians ----

# They may cost so many iterations, and hold so many values in all.
ITERATIONS_SPENT, MOST_VALUES = 2, 1 << 22
# Rows of a class's sketch for each feature.
GROUPS_PER_FEATURE = 4
# On smaller matrices, threads would only wait for one another's Python.
THREADED_RANK = 96
# A class keeps this much of the shared Hessian, which bounds its steps where it has no hard rows.
SHARED_PART = 1e-4

# ---- Newton's method on explicit features ----

VALUES_AT_ONCE = 1 << 20
# Steps of one line search, and iterations that may fail to lower the objective.
BISECTION_STEPS, MOST_STALLS = 80, 3
