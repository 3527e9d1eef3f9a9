"""The solver's tuning constants, but for each step's own. Costs are in passes over the rows."""

# The stopping test. These alone bear on the answer.
#: The share of its decrement that rounding may leave after an exact step: smooth, and proximal.
LEFT_BY_ROUNDING, LEFT_BY_LIFT = 1e-6, 0.01
#: A decrement below this that exact steps no longer cut is rounding error.
ROUNDING_DECREMENT = 1e-8
#: The share of the objective to which a lasso's gap is taken, and that will do if it stalls.
GAP_RESOLUTION, STALLED_GAP = 1e-11, 1e-8
#: The share of the target by which a quadratic model's minimum may be missed.
MODEL_SHORTFALL = 1e-3
#: The rounding error of a sum, as a share of its terms' sizes.
CANCELLATION = 1e-14
#: A float32 Hessian's error, as a share of its diagonal.
FLOAT32_ERROR = 2e-6
#: The shares of its diagonal added in turn to a matrix that may be singular, until it factorises.
LIFTS = (1e-14, 1e-11, 1e-8)

# The line search.
#: The rounding error of the objective, as a share of it, and how far that may be exceeded.
ROUNDING, WORST_ROUNDING = 1e-13, 1e-9
#: A shortened step must gain between these shares of what its slope promises.
LEAST_GAIN, MOST_GAIN = 1e-4, 0.95
#: A rough pass hides a change below this share of the objective, which the slopes still show.
ROUGH_LOSS = 1e-6
#: The most lengths tried.
MOST_TRIALS = 60
#: A step cut below the first share blames an old Hessian, and below the second asks for damping.
SHORT_STEP, TINY_STEP = 0.3, 0.02
LEAST_DAMPING, MOST_DAMPING = 1e-4, 1e3

# Renewing the Hessian.
#: The iterations that a new Hessian still needs, and those that an old one may waste in all.
ITERATIONS_AFTER_RENEWAL, MOST_WASTED = 4, 10
#: Below this decrement for each unit of weight, slow progress is the fault of the Hessian's kind.
NEAR_THE_OPTIMUM = 1e-4
#: Progress is slow when an iteration leaves this share of the decrement.
SLOW_RATE = 0.3
#: A Hessian of many classes that costs more than this is first replaced by a Kronecker product.
WORTH_A_KRONECKER = 3
#: A fall in the objective to this share of it changes the curvature too much for an old estimate.
GREAT_FALL = 0.8
#: The share of a column that others must leave unexplained, in a float32 or a sample's Hessian.
ROUGH_PIVOT, FINE_PIVOT = 1e-4, 1e-11

# Choosing a step.
#: No Hessian is formed for more parameters than this: it would take 200 MB.
MOST_HESSIAN_SIZE = 5000
#: Up to this size, a Hessian costs less than a round over rows that are not in memory.
MOST_STREAMED_SIZE = 1000
#: What a fit takes once it has a Hessian, and with a diagonal usually, at best and at most.
NEWTON_PASSES, USUAL_PASSES, FEW_PASSES, MOST_DIAGONAL_PASSES = 7, 47, 30, 90
#: What a pass over a coarse copy costs. Newton's steps repay the copy if their Hessian has fewer
#: rows than this for each column.
COARSE_PASS, FEW_ROWS_A_COLUMN = 0.3, 30
#: What a lasso takes without a Hessian. Dense columns tend to be more correlated.
SPARSE_LASSO_PASSES, DENSE_LASSO_PASSES = 40, 100
#: What proving a sparse lasso by its Hessian costs, in factorisations.
PROOF_WEIGHT = 3
#: A ridge fit is made in the span of the rows, given so many columns for each of them. If
#: finding that costs more than the second figure, a diagonal is tried first.
LEAST_COLUMNS_A_ROW, CHEAP_ROW_SPACE = 2, 70
#: A Hessian is tried at once if it costs less than the first, and after conjugate gradients if
#: more than the second.
FREE_HESSIAN, COSTLY_HESSIAN = 4, 1000
#: Steps without a Hessian treat exactly the few columns with this many times the usual curvature.
STIFFNESS, MOST_STIFF = 1e5, 64
#: A diagonal is given up when its decrement is less than this share of the gap.
LEAST_DIAGONAL_MARGIN = 1e-8
#: A step without a Hessian has stalled when so many failed tests have not halved the gap.
MOST_FAILED_TESTS = 25
#: The share of the rows whose residuals the gap first tries to balance for the intercepts.
FEW_ROWS = 1 / 8
#: The gap is taken once a step expects to be within this many times the target.
WORTH_A_GAP = 1e3
#: The passes that it may spend for each failed test, and how many in vain discredit its estimate.
EFFORT_A_FAILURE, FAILURES_TO_DISTRUST = 10, 4

# Working sets.
#: The most penalties solved between checks, and the most that they may fall.
BATCH, BATCH_FALL = 12, 0.45
#: A column is brought in when its gradient is expected to reach this share of its penalty.
NEARLY_IN = 0.75
#: How many columns may be brought in at once: a share of those in use, or else a number.
GROWTH, LEAST_GROWTH = 0.5, 350
