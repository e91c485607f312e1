"""From noisy counts to the facts of a column of numbers. Nothing here sees a cell."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ppcf_fed.data.drafting.facts import CLEAR, FAINT, SURE, LeftOutError
from ppcf_fed.data.drafting.kinds import Kind
from ppcf_fed.data.drafting.survey import Noisy
from ppcf_fed.frozen import Floats

DECADES = np.arange(1890.0, 2101, 10)
LONG_TAIL = 0.8  # the least standard deviation of the logarithm
MEAN_KEPT = 1.3  # the normal quantile of the share of a long tail's mean that lies inside the range
_UNEVEN = 27.0  # a χ² of 10 degrees of freedom, which noise alone passes in 1 of 400 columns


class Extent(NamedTuple):
    """Where a column's numbers lie."""

    low: float
    high: float
    median: float
    patients: float
    long_tailed: bool = False


def places(kinds: Noisy) -> int:
    """The decimals that the numbers need."""
    by_places, clear = kinds.counts[Kind.WHOLE :], CLEAR * kinds.sigma
    # Numbers with decimals are seldom whole, so a clear count of whole ones calls for surer evidence.
    # Otherwise a decimal too many does less harm than one too few, and the first needs less.
    needed = np.where(np.arange(len(by_places)) == 1, 0.75 * clear, clear)
    if by_places[0] > max(clear, by_places[1:].max()):
        needed[1:] = SURE * kinds.sigma
    common = np.flatnonzero(by_places > np.maximum(needed, 0.05 * by_places.sum()))
    if len(common):
        return int(common[-1])
    placeless = kinds.counts[[Kind.DOUBTFUL, Kind.ZERO]].max() > clear
    return 0 if placeless else int(by_places.argmax())


def edges(places: int) -> Floats:
    """1, 2 and 5 times each power of ten, on both sides of 0."""
    powers = range(-places, 9 if places else 13)
    steps = [float(f"{digit}e{power}") for power in powers for digit in (1, 2, 5)]
    # Small whole numbers are told apart, and so are the years of living memory.
    steps = steps if places else [*steps, *range(1, 10), 1900, 2050]
    return np.unique([0, *steps, *np.negative(steps)])


def singles(values: Noisy, edges: Floats) -> list[float]:
    """The whole numbers, if each filled bin holds only one."""
    first, last = _filled_bins(values)
    narrow = np.diff(edges)[first : last + 1] < 1.5
    return edges[first + 1 : last + 2].tolist() if narrow.all() else []


def extent(values: Noisy, edges: Floats, places: int, *, may_have_tail: bool) -> Extent:
    """The range that holds nearly all patients and, under a long tail, nearly all of the mean."""
    ends, step = edges.tolist(), 10.0**-places
    first, last = _widened(values, *_filled_bins(values), zero=ends.index(0) - 1 if 0 in ends else 0)
    low, high = ends[first + (ends[first + 1] - ends[first] < 1.5 * step)], ends[last + 1]
    if low == high:
        raise LeftOutError("nearly always the same number")
    running = np.r_[0, values.counts[first : last + 1].clip(0).cumsum()]
    median = float(np.interp(running[-1] / 2, running, edges[first : last + 2]))
    tail = _tail_end(values, edges, last) if may_have_tail and low >= 0 and high > 10 * step else None
    high = max(high, tail or high)
    high = 2000 if high == 1900 else high  # which is an edge only for the sake of years
    # Small values are spread over many bins, each too faint to see, and covering them costs little.
    near_zero = 0 < low <= (high / 20 if places or high <= 10 else max(10, high / 20))
    return Extent(0 if near_zero else low, high, median, float(running[-1]), tail is not None)


def with_faded_tail(extent: Extent, values: Noisy, edges: Floats) -> Extent:
    """Twice the range, if its last bin holds so few that it ends where the noise begins."""
    last = values.counts[np.searchsorted(edges, extent.high) - 1]
    return extent._replace(high=2 * extent.high) if last < 2 * SURE * values.sigma else extent


def log_normal(counts: Floats, edges: Floats) -> tuple[float, float, Floats]:
    """The log-normal nearest to counts between positive edges: its log's mean and spread, and its counts.

    The noise is the same in each count, so least squares is the fit of greatest likelihood.
    """
    logs = np.log(edges)
    means, spreads = np.linspace(logs[0], logs[-1], 160), np.geomspace(0.2, 2.5, 30)
    quantiles = np.linspace(-8, 8, 801)
    scores = (logs - means[:, None, None]) / spreads[:, None]
    shares = np.diff(np.interp(scores, quantiles, list(map(NormalDist().cdf, quantiles))))
    expected = shares * (shares @ counts / ((shares**2).sum(-1) + 1e-12))[..., None]
    at, spread = np.unravel_index(((expected - counts) ** 2).sum(-1).argmin(), expected.shape[:2])
    return float(means[at]), float(spreads[spread]), expected[at, spread]


def _tail_end(values: Noisy, edges: Floats, last: int) -> float | None:
    """Where a long tail ends. Its few patients are lost in the noise, so the bulk must speak for them.

    Values up to q hold the share Φ((ln q - mean) / spread - spread) of a log-normal's total
    (Aitchison and Brown, The Lognormal Distribution, 1957).
    """
    start, stop = int(np.searchsorted(edges, 0, "right")), min(last + 4, len(values.counts))
    counts = values.counts[start:stop]
    mean, spread, expected = log_normal(counts, edges[start : stop + 1])
    unseen = (expected - counts)[last + 1 - start :]
    fits = unseen.sum() < CLEAR * values.sigma * math.sqrt(len(unseen)) + 0.02 * expected.sum()
    if spread < LONG_TAIL or not fits or np.linalg.norm(expected) < 2 * CLEAR * values.sigma:
        return None
    end = math.exp(mean + spread * (spread + MEAN_KEPT))
    return float(edges[min(int(np.abs(edges - end).argmin()), stop)])


def are_uneven(residues: Noisy) -> bool:
    """Whether the numbers fall so unevenly that there may be only a few of them."""
    spread = residues.counts.var()
    return bool(
        len(residues.counts) * spread > _UNEVEN * residues.sigma**2
        and spread > (residues.counts.mean() / 2) ** 2
    )


def frequent(counts: Noisy, candidates: Floats) -> Floats:
    """The candidates that patients have. Noise alone adds one in 1 of 500 columns."""
    needed = -NormalDist().inv_cdf(0.002 / len(candidates)) * counts.sigma
    return candidates[counts.counts[:-1] > needed]


def are_all(counts: Noisy, listed: Floats, places: int) -> bool:
    """Whether hardly a patient has any other number, although some lie between those listed."""
    found, rest = counts.counts[:-1], counts.counts[-1]
    gaps = round((listed[-1] - listed[0]) * 10**places) + 1 - len(listed)
    varied = found.sum() - found.max()  # a heap at one value, such as 0, says nothing of the rest
    sure = counts.sigma < varied / 10 and rest < 0.03 * varied + 2 * counts.sigma
    return bool(sure and (max(rest, 0) + counts.sigma) < gaps * found.min() / 4)


def _filled_bins(values: Noisy) -> tuple[int, int]:
    """The first and last bins that surely hold patients. Bins that are faint alone may be sure together."""
    counts, found = values.counts / values.sigma, list[int]()
    while True:
        runs = [np.convolve(counts, np.ones(width), "valid") / math.sqrt(width) for width in range(1, 13)]
        score, more, start = max((run.max(), more, int(run.argmax())) for more, run in enumerate(runs))
        if score < (SURE if found else CLEAR):
            break
        found += [start, start + more]
        counts[start : start + more + 1] = 0
    if not found:
        raise LeftOutError("too few patients to find its range privately")
    return min(found), max(found)


def _widened(values: Noisy, first: int, last: int, zero: int) -> tuple[int, int]:
    """With the faint tails. Noise alone should make nothing negative: `zero` is the bin that holds 0."""
    counts = values.counts / values.sigma
    if first < zero <= last and counts[first:zero].sum() < CLEAR * math.sqrt(zero - first):
        first = zero
    # A negative range is mirrored if the narrow bins about 0 could hide a third of the patients.
    beyond = counts[last + 1 : 2 * zero + 2 - first] if first < zero else counts[:0]
    if beyond.sum() + FAINT * math.sqrt(len(beyond)) > counts[first : last + 1].sum() / 2:
        last += len(beyond)
    lowest, needed = zero if first >= zero else 0, FAINT
    while first > lowest and counts[first - 1] > needed:
        first, needed = first - 1, 2 * FAINT
    needed = FAINT
    while last + 1 < len(counts) and counts[last + 1] > needed:
        last, needed = last + 1, 2 * FAINT
    return first, last
