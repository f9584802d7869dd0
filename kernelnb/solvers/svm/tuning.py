"""The sizes, patience and costs that tune the SVM solvers. Costs are cycles.

They decide how soon an answer comes. Every answer's gap is checked in float64, by limits that stand
beside their code.
"""

# ---- Steps ----

# Without `max_iter`, a solve may take so many steps, or so many for each variable.
DEFAULT_STEPS, DEFAULT_STEPS_PER_VARIABLE = 30_000_000, 2000
# One run of SMO on a block ends after so many steps, so that a solver can try something else.
RUN_STEPS_PER_VARIABLE, FEWEST_RUN_STEPS = 5, 4000
# A run that has taken a step for each variable is zigzagging, and overshoots by this factor.
RELAXATION = 1.4
# A run aims for this fraction of `tol`, so that the check after it usually passes.
AIMED_GAP = 0.9
# A round costs a block however few steps it takes. It counts as at least its number over this.
ROUNDS_PER_CHARGED_STEP = 8


def step_cost(row_bytes: int) -> float:
    """One SMO step on a block with rows of this size."""
    return 200 + row_bytes / 4


def steps_near_rounding(steps_so_far: int) -> int:
    """How many more steps to allow where rounding makes them unlikely to help."""
    return 10 * steps_so_far + 100_000


# ---- Working sets ----

# The dense blocks' part of `cache_size`: beside a row cache, and otherwise.
BLOCK_MEMORY_BESIDE_ROW_CACHE, BLOCK_MEMORY = 0.1, 0.5
# Variables in a set: the least that any memory allows, the usual least, and the most.
TINIEST_SET, SMALLEST_SET, LARGEST_SET = 64, 512, 4096
# A problem of up to this many variables is one set.
WHOLE_BLOCK = 1536
# With many variables, choosing a set costs more, so it takes one in so many, up to a limit.
VARIABLES_PER_MEMBER, LEAST_SET_OF_MANY = 16, 1536
# A working set is optimised until its gap falls to this fraction of the whole problem's.
GAP_FRACTION = 0.1
# A block of all variables is optimised to the end; a large one only until it may be shrunk.
LARGE_BLOCK, LARGE_BLOCK_GAP_FRACTION = 2048, 0.03
# A variable is set aside when it is this many gaps away from violating.
SHRINK_MARGIN = 0.1
# Shrinking must leave at most this fraction; less if it means computing the one block again.
SHRINK_TO, SHRINK_WHOLE_BLOCK_TO = 0.9, 0.6
# A descent is stuck after so many rounds in which the gap does not fall to the first fraction of
# its best, and the objective gains less than the second fraction of all it has gained.
PATIENCE, ROUND_GAP_PROGRESS, ROUND_GAIN_PROGRESS = 30, 0.9, 1e-9

# ---- The first pass ----

FEWEST_FOR_FIRST_PASS = 8000
# It has at least so many turns if all variables violate. If few do, a turn takes up to so many
# times as many as the last.
FEWEST_TURNS, TURN_GROWTH = 8, 3

# ---- Refinement around the descents ----

# Smaller problems gain too little from float32 to repay converting the data.
FEWEST_FOR_FLOAT32 = 400
# Float32 is given up once its noise passes this fraction of the gap that a descent began with.
MOST_FLOAT32_NOISE = 0.1
# Only the first descents may shrink the problem.
SHRINKING_PASSES = 6
# Refinement ends after so many descents that do not cut the gap to this fraction of its best.
FRUITLESS_PASSES, PASS_PROGRESS = 3, 0.7
# Without a target, the gap is tightened at most so often, and each time by at most this factor.
RESCALINGS, LARGEST_RESCALING = 4, 1e-3


def estimates_repay(size: int, support: int) -> bool:
    """Whether a check should estimate in float32 the residuals of the variables at 0."""
    return size >= 4000 and 0 < support < 0.4 * size


# ---- Stages towards a large C ----

# The first stage's C, as a multiple of 1/K, and the growth from stage to stage.
# A linear kernel creeps the most, and its stages cost the least.
FIRST_CAP, FIRST_LINEAR_CAP, STAGE_RATIO = 1e4, 30.0, 10.0
# A stage before the last is solved to this fraction of the targets' size.
STAGE_GAP = 1e-2
# The short try that a warm start gets before the stages.
WARM_STEPS_PER_VARIABLE = 200

# ---- Newton steps on the free variables ----

MOST_NEWTON_VARIABLES = 3000


def newton_cost(size: int, steps: int) -> float:
    """A factorisation for `size` free variables, and then so many steps."""
    return 3e5 + size**3 / 30 + 12 * size**2 + steps * (1.2e5 + size**2)


def fewest_newton_steps(size: int) -> int:
    """Fewer would not repay the factorisation."""
    return 4 + size // 16


# ---- The interior-point method on explicit features ----

# It is not tried on more feature values than this, or on more work than this to find their span.
MOST_FEATURE_VALUES, MOST_FEATURE_WORK = 4e7, 3e10
# However cheap it is, SMO first gets so many steps for each variable.
FEWEST_SMO_STEPS_PER_VARIABLE = 50
_USUAL_INTERIOR_STEPS = 30
# A step goes this fraction of the way to the boundary, after at most so many of Gondzio's
# correctors.
TO_BOUNDARY, CORRECTORS = 0.995, 3


def interior_cost(size: int, width: int) -> float:
    """For `size` variables and `width` features; infinite if too large to try."""
    rank = min(size, width)
    if size * width > MOST_FEATURE_VALUES or size * width * rank > MOST_FEATURE_WORK:
        return float("inf")
    per_step = 1e6 + (size + rank) * (400 + rank * (60 + rank))
    return size * width * rank + _USUAL_INTERIOR_STEPS * per_step


# ---- The primal method on explicit features ----

# It comes before SMO from so many rows, and so many for each feature, up to so many features.
FEWEST_PRIMAL_ROWS, PRIMAL_ROWS_PER_FEATURE, MOST_PRIMAL_FEATURES = 3000, 30, 2000
# If it needs more steps than these, the columns' scales are for the interior-point method.
MOST_PRIMAL_STEPS = 200
# The smoothing's fall in a stage, and its first value after a warm start, relative to a cold one's.
SMOOTHING_FALL, WARM_SMOOTHING = 3.0, 1 / 8
# The first stage lets a residual of 1 move a multiplier by at most this.
FIRST_STIFFNESS = 30.0
# A stage ends once Newton's decrement is this share of what the smoothing still hides.
STAGE_DECREMENT = 0.4
# A stage reads the rows within so many smoothings of a kink, plus so many of their own last moves.
BAND, MOVES = 2.0, 1.5
# After a warm start, rows are taken to have moved so many smoothings.
WARM_MOVES = 4.0
# A stage that would read more than this share of the rows reads them all.
NEARLY_ALL = 0.8
# A cold start comes from one row in so many, if that leaves so many in all and for each feature.
THINNING, FEWEST_SAMPLED, SAMPLED_PER_FEATURE = 8, 4000, 40
# That sample gets so many stages, and at most so many steps.
ROUGH_STAGES, ROUGH_STEPS = 2, 30
# A line search ends after so many steps, or at this share of its first slope.
LINE_SEARCH_STEPS, FLAT_SLOPE = 60, 0.01


def quick_smo_steps(width: int) -> int:
    """What SMO gets before it: enough for about as many support vectors as features."""
    return 100 + 5 * width


# ---- Many classes ----

# Pairs get their kernel rows on demand up to this many rows and columns, so many pairs at a call,
# and so many steps for each variable before they are left to a solver.
LARGEST_ON_DEMAND, WIDEST_ON_DEMAND, PAIRS_ON_DEMAND, STEPS_ON_DEMAND = 2048, 32, 8, 20
# On landmarks, a pair of up to so many rows tries a growing set, which admits at least so many.
MOST_ROWS_FOR_GROWING_SET, FEWEST_ADMITTED = 4096, 48
# It is given up if a set of this size leaves most rows violating, and more than it can hold.
TELLING_SET = 144
# With more classes than this, the pairs' blocks are gathered from a cached matrix, at a cost.
CLASSES_WITHOUT_GATHERING = 3
# Up to this many kernel values, one block costs less than a product for each class.
SMALL_DECISION_BLOCK, COSTLY_DECISION_BLOCK = 1 << 17, 1 << 23


def largest_growing_set(width: int) -> int:
    """With more support vectors, Newton's method on so many features is quicker."""
    return min(256 + 3 * width, WHOLE_BLOCK)
