"""A sweep's runs, arranged along one axis and in lines."""

import math

from ppcf_fed.evaluation.reports import findings
from ppcf_fed.evaluation.reports.measures import AUC, DISTANCE
from ppcf_fed.evaluation.reports.results import Estimate, Result, grouped, mean_of

EPSILON, TRUST = "privacy.epsilon", "privacy.trust"
KEY_NAMES = {
    EPSILON: ("ε", "Privacy budget ε (lower is more private)"),
    TRUST: ("trust", "Who adds the noise"),
    "hospitals.count": ("hospitals", "Number of hospitals"),
    "hospitals.dropouts": ("dropouts", "Hospitals lost during the run"),
}
LONGEST_TICKS = 48  # characters along an axis; longer settings are numbered


class Panel:
    """Runs that differ only in the key along the x axis, the key that tells the lines apart, and the seed."""

    def __init__(self, results: list[Result], across: str | None, apart: str | None) -> None:
        self.results, self.across, self.apart = results, across, apart
        texts = list(dict.fromkeys(result.setting(across) for result in results))
        self.numeric = all(is_number(text) for text in texts)
        places = {text: float(text) if self.numeric else position for position, text in enumerate(texts)}
        self.places = dict(sorted(places.items(), key=lambda item: item[1]))
        # Tables are for one value: the ε nearest to 1, `secure`, the first of one line's names, or the last.
        nearest = min(texts, key=lambda text: abs(math.log(float(text)))) if across == EPSILON else None
        other = list(self.places)[-1 if self.numeric or apart else 0]
        self.focus = nearest or ("secure" if "secure" in texts else other)
        # One line is compared along the axis: its last place with its first, or `secure` with `central`.
        federated = across == TRUST and {"secure", "central"} <= set(texts)
        ordered = ["central", "secure"] if federated else list(self.places)
        self.origin, self.end = ordered[0], ordered[-1]
        self.lines = {
            name: grouped(runs, lambda run: run.setting(across))
            for name, runs in grouped(results, lambda run: run.setting(apart)).items()
        }
        self.numbered = not self.numeric and len(texts) * max(map(len, texts)) > LONGEST_TICKS
        # What a title compares is fixed before any figure is seen: the lead line, and one rival.
        private = sorted(self.lines, key=lambda name: (name != "secure", name in ("central", "none")))
        self.lead = private[0] if apart == TRUST else next(iter(self.lines))
        others = [name for name in self.lines if name != self.lead]
        self.rival = "central" if "central" in others else next(iter(others), None)

    def at(self, text: str) -> str:
        """A place on the axis, in words."""
        if not self.across:
            return "these settings"
        if ": " in text:  # a mapping, which names its own keys
            return f"{{{text}}}"
        return f"{KEY_NAMES.get(self.across, (self.across.rpartition('.')[2],))[0]} = {text}"

    def runs(self, line: str | None, place: str) -> list[Result]:
        return self.lines.get(line or "", {}).get(place, [])

    def reference(self, place: str) -> tuple[str, list[Result]]:
        """What the runs at a place are compared with: central or the lead line there, or else the origin."""
        if self.rival is None:
            first = self.origin == next(iter(self.places))
            return "the first row" if first else self.origin, self.runs(self.lead, self.origin)
        line = "central" if "central" in self.lines else self.lead
        return line, self.runs(line, place)

    def settings(self) -> list[tuple[str, str, list[Result]]]:
        """The runs that differ only in their seed, with their name and their place."""
        return [
            (
                ", ".join(filter(None, [line, self.at(place) if line else place])) or "Every run",
                place,
                runs[place],
            )
            for line, runs in self.lines.items()
            for place in self.places
            if place in runs
        ]

    def _focus_by_trust(self) -> dict[str, list[Result]]:
        return findings.by_trust([r for r in self.results if self.across == TRUST or self._in_focus(r)])

    def adapting(self, figure: str) -> tuple[str, dict[str, findings.Gain]]:
        """The setting whose release is adapted, and what each hospital gains in this figure."""
        runs = self._focus_by_trust()
        trust = next((trust for trust in ("secure", "local", "central", "none") if trust in runs), "")
        return trust, findings.adapting_gains(runs.get(trust, []), figure)

    def gains(self) -> tuple[str, dict[str, findings.Gain]]:
        runs = self._focus_by_trust()
        joined = "secure" if "secure" in runs else "local"
        return joined, findings.hospital_gains(runs.get("alone", []), runs.get(joined, []))

    def matches(self) -> list[tuple[str, dict[str, dict[str, str]]]]:
        if (self.across, self.apart) != (EPSILON, TRUST):
            return []
        tables = [
            (
                "synthetic rows",
                findings.matching_epsilons(self.results, *DISTANCE.path, higher_is_better=False),
            ),
            ("classifier", findings.matching_epsilons(self.results, *AUC.path, higher_is_better=True)),
        ]
        return [(name, table) for name, table in tables if table]

    def curve(self, runs: dict[str, list[Result]], path: tuple[str, ...]) -> dict[str, Estimate]:
        return {text: found for text in self.places if (found := mean_of(runs.get(text, []), *path))}

    def varies(self, path: tuple[str, ...]) -> bool:
        """Whether the figure differs between any two settings. Those that share a release often do not."""
        return len({mean_of(runs, *path) for _, _, runs in self.settings()} - {None}) > 1

    def _in_focus(self, result: Result) -> bool:
        return result.setting(self.across) == self.focus


def is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
