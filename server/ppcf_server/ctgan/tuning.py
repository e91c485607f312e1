"""Every constant of the synthesizer that was chosen by experiment.

They were chosen at ε = 1 with five hospitals, on nhanes, adult, gusto, ist, readmission and census, by
changing one or two at a time and comparing detection and the two- and three-column distances over one to
six runs. So they are good values and not best ones. Those under "Inherited" date from an earlier search, on
nhanes, adult, stroke, heart and planted. docs/benchmarks.md has the tables, and the command that scores them.

A mapping gives values at several signal-to-noise ratios: the noisy number of patients over the noise that the
whole budget buys. That is about 1,000 for 4,000 patients at ε = 1. Values between are interpolated along its
logarithm. It is public or already private, so nobody has to tune anything on their own rows.
"""

import math
from collections.abc import Mapping

import numpy as np


def at(signal_to_noise: float, points: Mapping[int, float]) -> float:
    """The value of one of the mappings below."""
    return float(np.interp(math.log(signal_to_noise), np.log(list(points)), list(points.values())))


# Shares of the whole budget. The wide discriminators get what is left.
ENCODING = {150: 0.34, 1_000: 0.27, 10_000: 0.17}
REFINEMENT = {1_500: 0.0, 3_000: 0.15}
COPULA = 0.01

# The encoding
EXACT_VALUES = {1_000: 0.0, 4_000: 0.4}  # the last round's part of the encoding's share
DIGITS = 0.3  # the importance of a number's last digits, against a category's histogram
SPIKE_EVIDENCE = 4.0  # in log-likelihood, for a number's exact values to be used
LONG_LIST = 12  # categories, beyond which a list is counted again in the last round
VERY_LONG_LIST, MOST_FOR_LISTS = 80, 0.8  # such lists raise that round's part, towards this one

# The wide discriminators. These five are in proportion to their parts of the share.
SINGLES, CLOSE = {1_000: 0.22, 3_000: 0.18}, {1_000: 0.14, 3_000: 0.3}
TRIPLES, FOCUS, SURVEY, EVENT_TIMES = 0.04, 0.6, 0.5, 0.3
CLOSE_PER_COLUMN = 2.0  # marginals in the close round
FOCUS_DISTANCE = 10.0  # how many times a misfit counts in choosing them, in a pair with a focus

# The survey's features. A category of share p gets (p + CATEGORY_FLOOR) ** -CATEGORY_POWER.
CATEGORY_FLOOR, CATEGORY_POWER = 0.02, 0.35
SLOPE, BEND = 0.8, 0.25  # a number gets its normal score and that score's square, times these
RAREST_SIGMAS = 3.0  # a rarer category has no feature of its own
CLIP_QUANTILE = 0.8  # of the rows' lengths

# The rounds of refinement
ROUNDS = 2
PAIRS_PER_COLUMN, TREES_PER_COLUMN = 0.15, 0.12  # in each round
TREE_PART = 0.5  # of the first round
TREE_PARTS = (0.1, 0.8)  # the least and the most that they can earn in a later one
PAIR_SIGMAS, TREE_SIGMAS = 2.5, 3.0  # a marginal is cut so that its mean cell holds this many times the noise
MOST_LEAVES = 32
LEAST_INFORMATION = 0.02  # nats, of a tree about its column

# The links
LINK_ROWS = 16_000
PASSES = 3
LINK_EVIDENCE = 1.5  # in log-likelihood, for a marginal to get factors
# A cell's prior chance of being impossible falls from this at a lift of zero to nothing at this lift.
IMPOSSIBLE, POSSIBLE_LIFT = 0.9, 0.4

# The copula
STRONG_CORRELATION = 0.3
CORRELATION_SPREAD = 0.3  # the prior standard deviation of a correlation within a component

# The generator's networks
MEMBERS = {1_000: 2, 3_000: 4}
COMPONENTS = {1_000: 64, 4_000: 128}  # of each member
STEPS = {1_000: 240, 15_000: 360}
DEPENDENCE_PRICE = {150: 25, 1_000: 110, 4_000: 150}  # in log-likelihood, for each nat of information
LATENT = 48

# Inherited
HIDDEN, LEARNING_RATE = 64, 0.02
CELL_ROUGHNESS = 0.15  # how freely one cell of a number moves in the network, against the smooth shapes
ZOOM_ROUNDS = (0.4, 0.25, 0.35)  # their parts of the encoding's share, before its last round
SIGMAS_PER_BIN = 3.0
NUMBER_IMPORTANCE = 2.0  # of a number's histogram, against a category's
TIME_IMPORTANCE = 3.0  # of the time to an event, against another number
TIME_CUTS = 11  # that it always has, up to the horizon
WAVE_HEIGHT, WAVE_LENGTH = 0.3, 0.7  # of the prior on a number's log density, along normal scores
BIN_ROUGHNESS, SPIKE_ROUGHNESS = 0.06, 0.15  # in that prior, of a band and of a single value
WITH_OUTCOME = 2.0  # the importance in the survey of a pair with the outcome
COARSE_SIGMAS, CLOSE_SIGMAS = 5.0, 2.5  # as PAIR_SIGMAS, in the wide discriminators' first and last round
DEEP = {1_000: 0.01, 10_000: 0.02}  # their share beside wide ones, by the ratio over √hospitals
