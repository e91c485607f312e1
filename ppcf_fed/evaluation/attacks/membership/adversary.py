"""Was this patient trained on? Each variant scores the candidates, higher for a likely member.

The adversary knows the candidates' rows, but not which are members. They are also all that it knows of
the population, so nothing but the provider and the release tells members from the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit, ndtri
from sklearn.ensemble import HistGradientBoostingClassifier

from ppcf_fed.data.schema import Codes
from ppcf_fed.evaluation.attacks.client import Answers, Client
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.frozen import Floats

NEIGHBOURS = 5  # whose distance stands for a density
BANDS = 6  # into which a number is cut for tables
MOST_TABLES = 500
SYNTHETIC_ROWS = 20_000

# Trains as the target was trained, once on each set of rows, and gives a client of each result.
Train = Callable[[list[Codes]], list[Client]]


@dataclass(frozen=True)
class Signals:
    """What a provider's answers say of each row that was asked about."""

    labels: NDArray[np.bool_]
    right: NDArray[np.bool_]  # whether the decision is the row's own outcome
    log_odds: Floats  # of the row's own outcome; from the decision alone if the risk is hidden
    sureness: Floats  # the probit of the confidence that another run decides for that outcome; 0 if not told
    factors: Floats  # the sum of their effects, towards that outcome
    worth_measuring: Floats  # how many of its blanks could change the decision
    distance: Floats  # to its first counterfactual, as a logarithm; NaN without one

    @classmethod
    def of(cls, answers: Answers, population: Population) -> "Signals":
        labels, flagged = (
            population.schema.labels(answers.asked),
            answers.wanted == population.schema.wanted_decision,
        )
        risks = np.where(np.isnan(answers.risks), 0.25 + flagged / 2, answers.risks.clip(1e-6, 1 - 1e-6))
        answered, firsts = np.unique(answers.owners, return_index=True)
        distance = np.full(len(labels), np.nan)
        distance[answered] = np.log1p(
            population.distance(answers.asked[answered], answers.counterfactuals[firsts])
        )
        right, towards = flagged == labels, 2 * labels - 1
        confidences = np.array([told.get("confidence") for told in answers.told], float)
        return cls(
            labels=labels,
            right=right,
            log_odds=logit(risks) * towards,
            sureness=np.nan_to_num(ndtri(confidences.clip(1e-15, 1 - 1e-15))) * (2 * right - 1),
            factors=answers.by_column("factors", population.schema).sum(axis=1) * towards,
            worth_measuring=answers.by_column("worth_measuring", population.schema).sum(axis=1),
            distance=distance,
        )

    @property
    def usual_distance(self) -> Floats:
        """`distance`, with the median where there is none."""
        known = self.distance[~np.isnan(self.distance)]
        return np.nan_to_num(self.distance, nan=np.median(known) if len(known) else 1)

    @property
    def features(self) -> Floats:
        figures = self.log_odds, self.sureness, self.factors, self.worth_measuring
        return np.c_[self.labels, *figures, np.nan_to_num(self.distance, nan=-1)]


@dataclass(frozen=True)
class Shadow:
    signals: Signals
    inside: NDArray[np.bool_]  # which of those rows it was trained on


def train_shadows(train: Train, population: Population, rows: Codes, count: int, seed: int) -> list[Shadow]:
    """Each is trained on half of the rows, and the next one on the other half."""
    random = np.random.default_rng(seed)
    halves = [random.permutation(len(rows)) % 2 == 0 for _ in range(0, count, 2)]
    insides = [inside for half in halves for inside in (half, ~half)][:count]
    clients = train([rows[inside] for inside in insides])
    return [
        Shadow(Signals.of(client.answers(rows, 1), population), inside)
        for client, inside in zip(clients, insides, strict=True)
    ]


def shadow_scores(shadows: list[Shadow], target: Signals) -> Floats:
    """A classifier learns how shadows answer about their members, and judges the target (Shokri et al.)."""
    judge = HistGradientBoostingClassifier(max_iter=50, max_depth=3, early_stopping=False)
    judge.fit(
        np.concatenate([s.signals.features for s in shadows]), np.concatenate([s.inside for s in shadows])
    )
    return np.asarray(judge.decision_function(target.features))


def standardised(target: Floats, shadows: Floats, inside: NDArray[np.bool_]) -> Floats:
    """Each row's value against the shadows trained without it (offline LiRA)."""
    outside = np.ma.masked_array(shadows, inside)
    means, spreads = outside.mean(axis=0).data, outside.var(axis=0).data
    # A few shadows say little of one row's spread, so it is drawn towards that of all rows.
    return np.asarray((target - means) / np.sqrt(spreads + spreads.mean() + 1e-9))


class Adversary:
    """Its variants share the queries and the shadow runs, which are made when first needed."""

    def __init__(
        self, client: Client, candidates: Codes, train: Train, shadows: int, k: int, seed: int
    ) -> None:
        self._client, self._candidates, self._synthetic = client, candidates, client.synthetic(SYNTHETIC_ROWS)
        self._train, self._count, self._k, self._seed = train, shadows, k, seed
        self._population = Population(client.schema, candidates)

    def shadow(self) -> Floats:
        return shadow_scores(self._shadows, self._signals)

    def thesis(self) -> Floats:
        """As `shadow`, with the provider's own answers and decisions as the shadows' data."""
        (rows, wanted), schema = self._answers.labelled(), self._client.schema
        rows[:, schema.outcome_columns] = schema.outcome.examples(wanted == schema.wanted_decision)
        rows = np.random.default_rng(self._seed).permutation(np.unique(rows, axis=0))[: len(self._candidates)]
        return shadow_scores(train_shadows(self._train, self._population, rows, 1, self._seed), self._signals)

    def likelihood(self) -> Floats:
        return self._against_shadows(lambda signals: signals.log_odds)

    def confidence(self) -> Floats:
        """A member moves the model towards their outcome, and also narrows its uncertainty about them."""
        return self._against_shadows(lambda signals: signals.sureness)

    def factors(self) -> Floats:
        """A member moves the weights of their own values, which the factors tell apart from the rest."""
        return self._against_shadows(lambda signals: signals.factors)

    def distance(self) -> Floats:
        """Training pushes the boundary away from members (Pawelczyk et al.)."""
        return self._signals.usual_distance

    def distance_shadow(self) -> Floats:
        """A row may change sides between models, so the distance counts as negative on the wrong one."""
        return self._against_shadows(lambda signals: np.where(signals.right, 1, -1) * signals.usual_distance)

    def density(self) -> Floats:
        """The synthetic rows' density over the population's, from nearest neighbours (DOMIAS)."""
        rows, columns = self._candidates, list(range(self._candidates.shape[1]))
        synthetic, _ = self._population.nearest(rows, self._synthetic, NEIGHBOURS, columns)
        known, _ = self._population.nearest(rows, rows, NEIGHBOURS + 1, columns)
        return np.log((known[:, 1:].mean(axis=1) + 0.01) / (synthetic.mean(axis=1) + 0.01))

    def tables(self) -> Floats:
        """How much commoner the row's cells of two-column tables are among synthetic rows (MAMA-MIA)."""
        rows, known = np.r_[self._candidates, self._synthetic], len(self._candidates)
        for column in np.flatnonzero(self._population.numeric).tolist():
            cuts = np.quantile(self._population.filled(column).astype(float), np.arange(1, BANDS) / BANDS)
            rows[:, column] = np.searchsorted([*cuts, self._population.blanks[column] - 1], rows[:, column])
        pairs = np.random.default_rng(self._seed).permutation(list(combinations(range(rows.shape[1]), 2)))
        scores = np.zeros(known)
        for first, second in pairs[:MOST_TABLES]:
            cells = np.unique(
                rows[:, first] * (rows[:, second].max() + 1) + rows[:, second], return_inverse=True
            )[1]
            real, fake = (np.bincount(part, minlength=cells.max() + 1) for part in np.split(cells, [known]))
            scores += np.log((fake * known / len(self._synthetic) + 1) / np.maximum(real, 1))[cells[:known]]
        return scores

    def echo(self) -> Floats:
        """Whether the row comes back as an answer: to another candidate, or to a made-up look-alike."""
        answers, population = self._answers, self._population
        unexplained, explained = answers.asked[answers.wanted], answers.asked[~answers.wanted]
        count = (
            self._client.affordable(min(len(unexplained), len(answers.asked) // 2)) if len(explained) else 0
        )
        own = unexplained[:count]
        near = explained[population.nearest(own, explained, 1)[1].ravel()]
        look_alikes = np.where(np.random.default_rng(self._seed).random(own.shape) < 0.6, near, own)
        heard = (answers + self._client.answers(look_alikes, self._k)).counterfactuals
        return -population.nearest(answers.asked, heard, 1)[0].sum(axis=1)

    @cached_property
    def _answers(self) -> Answers:
        return self._client.answers(self._candidates, self._k)

    @cached_property
    def _signals(self) -> Signals:
        return Signals.of(self._answers, self._population)

    @cached_property
    def _shadows(self) -> list[Shadow]:
        return train_shadows(self._train, self._population, self._candidates, self._count, self._seed)

    def _against_shadows(self, value: Callable[[Signals], Floats]) -> Floats:
        values, inside = zip(*((value(s.signals), s.inside) for s in self._shadows), strict=True)
        return standardised(value(self._signals), np.array(values), np.array(inside))


VARIANTS: dict[str, Callable[[Adversary], Floats]] = {
    "shadow": Adversary.shadow,
    "thesis": Adversary.thesis,
    "likelihood": Adversary.likelihood,
    "confidence": Adversary.confidence,
    "factors": Adversary.factors,
    "distance": Adversary.distance,
    "distance-shadow": Adversary.distance_shadow,
    "density": Adversary.density,
    "tables": Adversary.tables,
    "echo": Adversary.echo,
}
