"""The classifier's tuned constants.

Those for training were chosen by hand, for test AUC and calibration at ε = 1 and 4, on nhanes, stroke, heart,
adult and a made-up exclusive or. `benchmarks.made_up` has other tables on which to check them.
"""

# The terms.
KNOT_SHARES = (0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.995)
TAIL = 2  # how far a knot may lie beyond an outer decile, in that decile's distances from the median
MOST_LISTED = 30  # a number with no more `values` has a knot at each
MOST_CATEGORIES = 400  # the rarest of any more get no weight of their own

# The prior's standard deviations, in log-odds, and its degrees of freedom.
INTERCEPT, SLOPE, BEND, CATEGORY = 5.0, 0.3, 0.08, 0.25
WHOLE, UNIT = 0.5, 0.05  # of the hidden layer as it was learned, and of each unit
TAILS = 1.0

# The hidden layer.
HIDDEN = 24
HIDDEN_STEPS, BATCH = 250, 512
DECAY = 2e-3
LEAST_GAIN = 0.02  # of the log loss, for the layer to be kept unasked

# The private gradients.
STEPS = 4
SYNTHETIC_WORTH = 0.2  # the synthetic rows count as a gradient bought with this part of the budget
CLIP_QUANTILE = 0.3  # of the synthetic rows' gradient norms
SLOPE_ERROR = 0.2  # the relative error of the synthetic rows' curvature
LONGEST_STEP = 1.2  # in log-odds, as a root mean square over the rows
CAUTION = 0.03  # how far the first fit's labels are drawn to their mean, lest it start overconfident
LEAST_EFFORT = 0.05  # that goes to a direction which seems settled already
LEAST_DISPERSION = 0.02  # of a number's variance about its mean, over that of a coin

# A number's mean and the odds of classes. These were chosen on nhanes, readmission and the stroke trial.
FOR_MEAN, FOR_CLASSES = 0.58, 0.6  # of the classifier's budget, at most
TRIMMED = 0.002  # the share of patients at each end of a number who count as less extreme than they are
WITHIN_REACH = 0.7  # the share of the synthetic rows' total error that lies in errors which count in full
MOST_CORRECTED, CLASS_STEPS = 4, 2  # classes that get gradients, and how many each gets

# Patients with several visits. These were chosen on the visits of UCI's 130 hospitals, at ε = 1.
GRADIENT_NOISE = 8.0  # how much more noise weighs in the choice of their bound, than it does for marginals
FOR_RETURNING = 0.12  # the correction's part of the budget
RETURNING_CLIP = 0.7  # as CLIP_QUANTILE
RETURNING_ERROR = 0.3  # the prior standard deviation of the correction, in log-odds

# The forecast of another run. These were fitted to pairs of releases of nhanes, stroke, adult and gusto
# at ε = 1, so that as many answers last as say that they will.
DRIFT_SCALE, SPREAD_SCALE = 1.55, 1.05
FLOOR_SCALE, LEAST_FLOOR = 0.15, 0.11
LAYER_NOISE = 0.1  # in log-odds: so much of a hidden layer, and half at most, is one run's own
LAYER_SPREAD_SCALE = 1.35  # in place of SPREAD_SCALE, where there is a hidden layer
