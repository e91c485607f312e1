"""The oracle as a plug-in sees it: by names and cells, and within a budget of its own.

Every question becomes one of the hospitals' ordinary queries, so they charge, noise and mask it themselves.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.rules.book import Rulebook
from ppcf_fed.data.rules.keeping import draw_keeping
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.errors import PluginError, suggest
from ppcf_fed.federation.queries import MAX_CELLS, MAX_TABLES, MAX_WIDTH, Gradient
from ppcf_fed.frozen import Floats
from ppcf_fed.models.encoding import Encoding
from ppcf_fed.models.generator import Generator
from ppcf_fed.models.pool import Pool
from ppcf_fed.models.tables import Axis, shape
from ppcf_fed.models.widened import Widened
from ppcf_fed.plugins import Marginal, NoisyGradient, RiskModel
from ppcf_fed.privacy.noise import GRID
from ppcf_server.classifier.responses import risk_response
from ppcf_server.ctgan.encoder import PUBLIC_BINS, encode, equal_width
from ppcf_server.federation import Federation
from ppcf_server.narrowing import narrowed
from ppcf_server.oracle import MarginalOracle, Measurement
from ppcf_server.stored import as_classifier, knot_cells

if TYPE_CHECKING:
    import pandas as pd

BACKGROUND_ROWS = 10_000
LEAST_SHARE = 1e-3
MOST_EXCHANGES = 100  # of one plug-in


class PluginOracle(MarginalOracle):
    """The members that `ppcf_fed.plugins.Oracle` documents."""

    background: Codes  # synthetic rows, once there is a synthesizer

    def __init__(self, federation: Federation, random: np.random.Generator) -> None:
        super().__init__(federation)
        self.encoding: Encoding = equal_width(self.schema, PUBLIC_BINS)
        self._random = random
        self._generator: Generator | Pool | Widened | None = None
        self._training, self._rules = federation.training, self.schema.rulebook
        self.budget, self._left, self._exchanges, self._role = 0.0, 0.0, 0, ""

    def turn_to_synthesizer(self, budget: float) -> None:
        """It sees only the columns that no formula or lookup gives."""
        self._show(narrowed(self.schema), free_first=bool(self._rules.declared))
        self.encoding = equal_width(self.schema, PUBLIC_BINS)
        self.budget, self._left, self._exchanges, self._role = budget, 1.0, 0, "synthesizer"

    def turn_to_rules(self) -> None:
        """From here on, every column is seen."""
        self._show(self._training.table_schema, free_first=False)

    def _show(self, schema: Schema, *, free_first: bool) -> None:
        self.schema, self.federation.free_first = schema, free_first
        self.federation.training = self._training.model_copy(update={"table_schema": schema})

    def turn_to_classifier(self, generator: Generator | Pool | Widened, rules: Rulebook) -> None:
        """The classifier gets all that is left, with whatever the synthesizer did not spend."""
        self._generator, self.encoding, self._rules = generator, generator.encoding, rules
        self.background = draw_keeping(rules, generator, BACKGROUND_ROWS, self._random)
        self.budget, self._left = self.federation.shares_left, 1.0
        self._exchanges, self._role = 0, "classifier"

    @property
    def sizes(self) -> dict[str, int]:
        return {name: cells.size for name, cells in zip(self.schema.names, self.encoding, strict=True)}

    @property
    def left(self) -> float:
        return max(self._left, 0.0)

    def discretize(self, share: float) -> list[Marginal]:
        if self._generator is not None or self._exchanges:
            raise PluginError("discretize: only a synthesizer may ask this, once, before any other question.")
        self.encoding, histograms = encode(self, self.schema, self._spend(share))
        return self._as_marginals(histograms)

    def marginals(self, cliques: Sequence[Sequence[str]], share: float) -> list[Marginal]:
        axes = {
            name: Axis.cut_at(column, self.encoding[column].edges[:-1])
            for column, name in enumerate(self.schema.names)
        }
        for clique in cliques:
            if isinstance(clique, str) or not 1 <= len(set(clique)) == len(clique) <= 4:
                raise PluginError(
                    f"marginals: {clique!r} is not a clique. List one to four distinct columns."
                )
            if unknown := [str(name) for name in clique if name not in axes]:
                raise PluginError(f"marginals: there is no {unknown[0]!r}. {suggest(unknown[0], axes)}")
        tables = [tuple(axes[name] for name in clique) for clique in cliques]
        if not 1 <= len(tables) <= MAX_TABLES or sum(math.prod(shape(t)) for t in tables) > MAX_CELLS:
            raise PluginError(
                f"marginals: ask for 1 to {MAX_TABLES:,} cliques, of {MAX_CELLS:,} cells at most."
            )
        purpose = f"marginals for the {self._role}"
        return self._as_marginals(self.measure(purpose, tables, np.ones(len(tables)), self._spend(share)))

    def noise(self, share: float, cliques: int = 1) -> float:
        return self.sigma(share * self.budget, cliques) * self.rows

    def synthetic(self, rows: int) -> "pd.DataFrame":
        import pandas as pd

        if self._generator is None:
            raise PluginError("synthetic: only a classifier may ask this, as the synthesizer comes first.")
        drawn = draw_keeping(self._rules, self._generator, rows, self._random)
        columns = zip(self.schema.names, self.encoding, drawn.T, strict=True)
        return pd.DataFrame({name: cells.encode(codes) for name, cells, codes in columns})

    def one_hot(self, cells: "pd.DataFrame") -> Floats:
        sizes = {name: size for name, size in self.sizes.items() if name in self.schema.predictor_columns}
        return np.hstack([np.eye(size)[cells[name].to_numpy()] for name, size in sizes.items()])

    def labels(self, cells: "pd.DataFrame") -> NDArray[np.bool_]:
        codes = np.zeros((len(cells), len(self.encoding)), np.int64)
        for column in self.schema.outcome_columns:  # a band counts as its median
            own = cells[self.schema.names[column]].to_numpy(np.int64)
            codes[:, column] = self.encoding[column].at(own, np.full(len(own), 0.5))
        return self.schema.labels(codes)

    def gradient(self, model: RiskModel, share: float, clip: float = 1.0) -> NoisyGradient:
        from scipy.linalg import block_diag

        classifier = as_classifier(model, self.schema, self.encoding)
        _, cells, constant = knot_cells(self.schema, self.encoding)
        projection = block_diag(np.c_[constant, cells], np.eye(classifier.hidden.shape[1]))
        if projection.shape[1] > MAX_WIDTH or not 1e-6 <= clip <= 1e6:
            raise PluginError(f"gradient: it may have {MAX_WIDTH:,} values, and a clip from 1e-6 to 1e6.")
        response = risk_response(self.schema, self.background, classifier.risk(self.background))
        query = Gradient(classifier=classifier, response=response, projection=projection, clip=clip)
        noisy = self.federation.sum(self._role, query, self._spend(share))
        return NoisyGradient(noisy.values / GRID * clip, noisy.sigma / GRID * clip)

    def _spend(self, share: float) -> float:
        """As a share of the whole budget. The hospitals hold the run to its ε whatever is asked here."""
        if not LEAST_SHARE <= share <= self._left + 1e-9:
            raise PluginError(
                f"The {self._role} asked for a share of {share:g}, and has {self.left:.3g} left. "
                f"Its shares must each be {LEAST_SHARE:g} or more, and add up to one at most."
            )
        if self._exchanges == MOST_EXCHANGES:
            raise PluginError(f"The {self._role} may ask {MOST_EXCHANGES} times. Ask for more at once.")
        self._left -= share
        self._exchanges += 1
        return share * self.budget

    def _as_marginals(self, measurements: list[Measurement]) -> list[Marginal]:
        return [
            Marginal(
                tuple(self.schema.names[axis.column] for axis in measured.axes),
                measured.shares.reshape(shape(measured.table)) * self.rows,
                measured.sigma * self.rows,
            )
            for measured in measurements
        ]
