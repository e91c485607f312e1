"""The rounds in which candidates are tested, and the choice among those that are confirmed."""

from itertools import islice

import numpy as np

from ppcf_fed.data.rules.found import Found
from ppcf_fed.data.rules.keeping import Sampler, draw_keeping
from ppcf_fed.data.rules.rule import Mask
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.federation.tallies import MAX_CELLS, MAX_CHARACTERS, MAX_TALLIES, Tallies, slots_of
from ppcf_fed.privacy.noise import GRID
from ppcf_server.budget import RULES
from ppcf_server.discovery.bands import propose_bands
from ppcf_server.discovery.candidate import (
    CONFIRMING_SIGMAS,
    WIDEST_DOUBT,
    Background,
    Candidate,
    Fixed,
    Reading,
)
from ppcf_server.discovery.formulas import propose_formulas
from ppcf_server.discovery.lookups import LearnedLookup, propose_lookups
from ppcf_server.discovery.orders import propose_orders
from ppcf_server.discovery.sharing import row_weights
from ppcf_server.discovery.traits import propose_among_traits
from ppcf_server.discovery.values import propose_values
from ppcf_server.oracle import LEAST_SIGMA, MarginalOracle

PURPOSE = "rules"
ROUNDS = 4  # each takes `RULES` of the budget, for as long as any candidate is in doubt
SCREEN = 0.004  # of the budget, for formulas: a true one is kept by every row, which takes little to see
ROWS = 8_000
PROPOSERS = (
    propose_lookups,
    propose_values,
    propose_bands,
    propose_orders,
    propose_among_traits,
)
NOVEL = 0.1  # the part of a rule's breaches by chance that the rules before it must leave


def can_find_rules(oracle: MarginalOracle) -> bool:
    """Whether that is wanted, and the noise would hide few enough breaches."""
    wanted = oracle.federation.training.synthesizer.find_rules
    return wanted and CONFIRMING_SIGMAS * _final_sigma(oracle) <= WIDEST_DOUBT


def find_rules(
    oracle: MarginalOracle, generator: Sampler, random: np.random.Generator, *, undeclared: bool
) -> tuple[Schema, tuple[Found, ...]]:
    """The schema with the values of all its lookups, and any `undeclared` rules that real rows keep."""
    schema = oracle.schema
    unlearned = {c: spec.lookup for c, spec in enumerate(schema.specs) if spec.lookup and not spec.derived}
    if not (unlearned or undeclared):
        return schema, ()
    background = _background(oracle, generator, random)
    lookups = [
        LearnedLookup(background, column, schema.names.index(lookup.column), declared=True)
        for column, lookup in unlearned.items()
    ]
    candidates: list[Candidate] = [*lookups]
    candidates += [candidate for propose in PROPOSERS if undeclared for candidate in propose(background)]
    if undeclared:
        candidates += _survivors(oracle, background, list(propose_formulas(background)), SCREEN)
    if schema.rulebook:
        candidates = [candidate for candidate in candidates if not _is_declared(background, candidate)]
    for round_ in range(ROUNDS):
        candidates = _survivors(oracle, background, candidates, RULES)
        if round_ == 1:
            candidates = _without_echoes(background, candidates)
        if round_ and all(candidate.settled for candidate in candidates):
            break
    schema = _with_values(schema, lookups)
    verdicts = [candidate.verdict() for candidate in sorted(candidates, key=lambda c: c.precedence)]
    return schema, _distinct(schema, [found for found in verdicts if found], background.shuffled)


def _final_sigma(oracle: MarginalOracle) -> float:
    """In the first round the true rules share their rows with the false ones, so it tells little."""
    return float(np.hypot(oracle.whole_noise / np.sqrt((ROUNDS - 1) * RULES), LEAST_SIGMA) / oracle.rows)


def _background(oracle: MarginalOracle, generator: Sampler, random: np.random.Generator) -> Background:
    schema = oracle.schema
    codes = np.asfortranarray(draw_keeping(schema.rulebook, generator, ROWS, random))
    # A rule on the outcome would be a risk of zero, which is for the classifier to say.
    columns = [c for c in schema.predictors if schema.specs[c].derived or not schema.specs[c].lookup]
    return Background(schema, columns, codes, random.permuted(codes, axis=0), _final_sigma(oracle))


def _is_declared(background: Background, candidate: Candidate) -> bool:
    """A generator blurs, so a rule that no synthetic row breaks follows from those that they must keep."""
    return all(isinstance(tally, str) and not background.shares(tally)[0] for tally in candidate.tallies())


def _without_echoes(background: Background, candidates: list[Candidate]) -> list[Candidate]:
    """A rule that a promising one implies would only share its breaches, and so hide them."""
    kept, covered = [], dict[frozenset[int], Mask]()
    for candidate in sorted(candidates, key=lambda candidate: candidate.precedence):
        if isinstance(candidate, Fixed):
            columns = frozenset(background.language.condition(candidate.breach).columns)
            breaches = background.by_chance(candidate.breach)
            others = np.any(
                [breaches & False, *(rows for among, rows in covered.items() if among & columns)], axis=0
            )
            if (breaches & ~others).sum() < 0.01 * breaches.sum():
                continue
            if candidate.evidence.share < candidate.evidence.sigma:
                covered[columns] = covered.get(columns, breaches) | breaches
        kept.append(candidate)
    return kept


def _affordable(candidates: list[Candidate]) -> list[Candidate]:
    """As many as a hospital will take in one request."""
    taken, room = [], np.array([MAX_TALLIES, MAX_CHARACTERS, MAX_CELLS])
    for candidate in candidates:
        needs = [(1, len(t), 0) if isinstance(t, str) else (1, 0, t.slots.size) for t in candidate.tallies()]
        if (np.sum(needs, axis=0) <= room).all():
            room = room - np.sum(needs, axis=0)
            taken.append(candidate)
    return taken


def _survivors(
    oracle: MarginalOracle, background: Background, candidates: list[Candidate], share: float
) -> list[Candidate]:
    if not (candidates := _affordable(candidates)):
        return []
    asked = [candidate.tallies() for candidate in candidates]
    query = Tallies(tallies=[tally for own in asked for tally in own])
    noisy = oracle.federation.sum(PURPOSE, query, share)
    parts = np.split(noisy.values / GRID / oracle.rows, np.cumsum(query.sizes)[:-1])
    sigma = float(np.hypot(noisy.sigma / GRID, LEAST_SIGMA) / oracle.rows)
    tallies = query.read(oracle.schema)
    weights = row_weights(
        tallies, slots_of(tallies, background.codes[: ROWS // 2], oracle.schema), parts, sigma
    )
    readings = (Reading(part / weight, sigma / weight) for part, weight in zip(parts, weights, strict=True))
    pairs = zip(candidates, asked, strict=True)
    return [candidate for candidate, own in pairs if candidate.survives(list(islice(readings, len(own))))]


def _with_values(schema: Schema, lookups: list[LearnedLookup]) -> Schema:
    if not lookups:
        return schema
    keys = schema.model_dump()
    for lookup in lookups:
        keys["columns"][schema.names[lookup.column]]["lookup"] |= {"values": lookup.values(), "learned": True}
    return Schema.model_validate(keys)


def _distinct(schema: Schema, confirmed: list[Found], shuffled: Codes) -> tuple[Found, ...]:
    """Those that add to the rules before them. Two that nearly agree would forbid all that they differ on."""
    taken: list[Found] = []
    book = schema.rulebook
    for found in confirmed:
        try:
            wider = schema.rules_with([*taken, found])
        except ValueError:  # its column is derived already, or it would close a circle
            continue
        rule, rows = wider.rules[-1], book.derive(shuffled)
        related = [not set(other.columns).isdisjoint(rule.columns) for other in book.rules]
        rows = rows[~book.broken(rows)[:, related].any(axis=1)]
        still = rule.breaks(wider.rows(rows)).sum() / max(len(rows), 1)
        if still >= NOVEL * rule.breaks(wider.rows(shuffled)).mean():
            taken, book = [*taken, found], wider
    return tuple(taken)
