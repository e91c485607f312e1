"""The report of a sweep. Its layout follows from which keys were swept."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppcf_fed.report import attacks, findings
from ppcf_fed.report.page import write_page
from ppcf_fed.report.plots import Line, Plot, Point, Scale, linear_scale
from ppcf_fed.report.results import Estimate, Result, grouped, mean_of
from ppcf_fed.report.verdict import SCOPE

EPSILON, TRUST = "privacy.epsilon", "privacy.trust"
TRUST_STYLES = {"secure": 0, "central": 1, "local": 2, "alone": 3, "none": 4}
KEY_NAMES = {
    EPSILON: ("ε", "Privacy budget ε (lower is more private)"),
    TRUST: ("trust", "Who adds the noise"),
    "hospitals.count": ("hospitals", "Number of hospitals"),
    "hospitals.dropouts": ("dropouts", "Hospitals lost during the run"),
}


@dataclass(frozen=True)
class Measure:
    name: str
    axis: str
    path: tuple[str, ...]
    style: str = ".3f"


AUC = Measure("AUC", "Test AUC (higher is better)", ("classifier", "auc"))
DISTANCE = Measure(
    "the synthetic rows' error",
    "Two-column distance (lower is better)",
    ("synthetic", "tvd2"),
    ".1%",
)
MEASURES = [
    AUC,
    DISTANCE,
    Measure(
        "the share of sound answers",
        "Sound answers (higher is better)",
        ("explanations", "helps_without_noise"),
        ".0%",
    ),
    Measure("the share answered", "Patients with an answer", ("explanations", "coverage"), ".0%"),
]
MEMBERSHIP = Measure("membership AUC", "Membership AUC (0.5 is guessing)", ("attacks", "membership", "auc"))
FIDELITY = Measure(
    "a stolen copy's fidelity", "Fidelity of a stolen copy", ("attacks", "extraction", "fidelity"), ".1%"
)
AUDIT = Measure(
    "the audit's lower bound",
    "The audit's lower bound on ε",
    ("attacks", "audit", "epsilon_lower_bound"),
    ".2f",
)
ATTACKS = [
    MEMBERSHIP,
    Measure("linkage risk", "Linkage risk", ("attacks", "linkage", "risk"), ".2f"),
    *(
        Measure(
            f"the AUC for {what}",
            f"AUC for {what}",
            ("attacks", "property", "variants", variant, "auc"),
            ".2f",
        )
        for variant, what in (
            ("cohort", "the cohort's property"),
            ("hospital", "a hospital's property"),
            ("hospital-sums", "a hospital's, from sums"),
        )
    ),
    FIDELITY,
    AUDIT,
]
LIMITS = {
    MEMBERSHIP: ("The ledger's limit", ("attacks", "membership", "limit_auc")),
    AUDIT: ("The claimed ε", ("attacks", "audit", "epsilon")),
}
LONGEST_TICKS = 60  # characters along an axis; longer settings are numbered


class Panel:
    """Runs that differ only in the key along the x axis, the key that tells the lines apart, and the seed."""

    def __init__(self, results: list[Result], across: str | None, apart: str | None) -> None:
        self.results, self.across, self.apart = results, across, apart
        texts = list(dict.fromkeys(result.setting(across) for result in results))
        self.numeric = all(_is_number(text) for text in texts)
        places = {text: float(text) if self.numeric else position for position, text in enumerate(texts)}
        self.places = dict(sorted(places.items(), key=lambda item: item[1]))
        # Tables are for one value: the ε nearest to 1, `secure`, or else the last.
        nearest = min(texts, key=lambda text: abs(math.log(float(text)))) if across == EPSILON else None
        self.focus = nearest or ("secure" if "secure" in texts else list(self.places)[-1])
        self.lines = {
            name: grouped(runs, lambda run: run.setting(across))
            for name, runs in grouped(results, lambda run: run.setting(apart)).items()
        }
        self.numbered = not self.numeric and len(texts) * max(map(len, texts)) > LONGEST_TICKS
        self.lead = "secure" if "secure" in self.lines else next(iter(self.lines))

    def at(self, text: str) -> str:
        if self.numbered:
            return f"setting {self.places[text] + 1}"
        return (
            f"{KEY_NAMES.get(self.across, (self.across,))[0]} = {text}" if self.across else "these settings"
        )

    def plot(self, measure: Measure) -> Plot | None:
        curves = {name: self._curve(runs, measure.path) for name, runs in self.lines.items()}
        curves = {name: curve for name, curve in curves.items() if curve}
        if not curves:
            return None
        title = self._finding(measure, curves)
        if measure in LIMITS and (limit := self._curve(self.lines[self.lead], LIMITS[measure][1])):
            curves[LIMITS[measure][0]] = limit
        return self._draw(title, measure, curves)

    def settings(self) -> dict[str, list[Result]]:
        """The runs that differ only in their seed."""
        return {
            ", ".join(filter(None, [line, place])) or "Every run": runs[place]
            for line, runs in self.lines.items()
            for place in self.places
            if place in runs
        }

    def subgroups(self) -> list[dict[str, Any]]:
        runs, sections = self.lines[self.lead].get(self.focus, []), []
        for column, categories in (runs[0].metrics["subgroups"] if runs else {}).items():
            rows = {
                category: {key: mean_of(runs, "subgroups", column, category, key) for key in figures}
                for category, figures in categories.items()
            }
            curves = {
                c: self._curve(self.lines[self.lead], ("subgroups", column, c, "tvd1")) for c in categories
            }
            errors = {c: curve[self.focus].mean for c, curve in curves.items() if self.focus in curve}
            if errors:
                worst, best = max(errors, key=errors.__getitem__), min(errors, key=errors.__getitem__)
                title = (
                    f"At {self.at(self.focus)}, synthetic rows are off by {errors[worst]:.1%} "
                    f"where {column} is {worst}, and by {errors[best]:.1%} where it is {best}"
                )
                measure = Measure("", "One-column distance (lower is better)", (), ".1%")
                sections.append({"column": column, "rows": rows, "plot": self._draw(title, measure, curves)})
        return sections

    def gains(self) -> tuple[str, dict[str, findings.Gain]]:
        runs = findings.by_trust([r for r in self.results if self.across == TRUST or self._in_focus(r)])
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

    def _in_focus(self, result: Result) -> bool:
        return result.setting(self.across) == self.focus

    def _curve(self, runs: dict[str, list[Result]], path: tuple[str, ...]) -> dict[str, Estimate]:
        return {text: found for text in self.places if (found := mean_of(runs.get(text, []), *path))}

    def _finding(self, measure: Measure, curves: dict[str, dict[str, Estimate]]) -> str:
        values = {
            name: f"{c[self.focus].mean:{measure.style}}" for name, c in curves.items() if self.focus in c
        }
        if {"secure", "central"} <= values.keys():  # the comparison that a reader came for
            values = {name: values[name] for name in ("secure", "central")}
        if len(values) > 1:
            told = " and ".join(f"{value} with {name}" for name, value in list(values.items())[:4])
            return f"At {self.at(self.focus)}, {measure.name} is {told}"
        name, curve = next(iter(curves.items()))
        ends = list(curve.items())
        told = " and ".join(
            dict.fromkeys(
                f"{found.mean:{measure.style}} at {self.at(text)}" for text, found in (ends[0], ends[-1])
            )
        )
        return f"{measure.name[0].upper()}{measure.name[1:]} is {told}" + (f", with {name}" if name else "")

    def _draw(self, title: str, measure: Measure, curves: dict[str, dict[str, Estimate]]) -> Plot:
        lines = [
            Line(
                name,
                [Point(self.places[text], found.mean, found.interval) for text, found in curve.items()],
                TRUST_STYLES.get(name, position) if self.apart == TRUST and measure.path else position,
            )
            for position, (name, curve) in enumerate(curves.items())
        ]
        points = [point for line in lines for point in line.points]
        low, high = min(p.y for p in points), max(p.y for p in points)
        room = max(high - low, 0.02) / 2  # a very wide interval is cut off, so that the means stay readable
        top = math.inf if measure == AUDIT else 1
        ends = [min(max(end, low - room, 0), high + room, top) for p in points for end in p.interval or [p.y]]
        return Plot(
            title, self._scale(), linear_scale(measure.axis, ends, percent="%" in measure.style), lines
        )

    def _scale(self) -> Scale:
        label = KEY_NAMES.get(self.across or "", ("", self.across or ""))[1]
        ticks = {place: f"{place + 1}" if self.numbered else text for text, place in self.places.items()}
        low, high = min(ticks), max(ticks)
        if self.numeric and low > 0 and high >= 4 * low:
            return Scale(f"{label}, log scale", low / 1.15, high * 1.15, ticks, log=True)
        margin = (high - low) * (0.05 if self.numeric else 0.2) or 1
        return Scale(label, low - margin, high + margin, ticks)


def write_sweep_report(folder: Path, results: list[Result], earlier_runs: int) -> None:
    done = [result for result in results if not result.error]
    keys = [
        key
        for key in results[0].variant.settings
        if key != "seed" and len({r.setting(key) for r in results}) > 1
    ]
    # Numbers make the best x axis, and `trust` the best lines.
    keys.sort(
        key=lambda key: (key != EPSILON, not all(_is_number(r.setting(key)) for r in results), key == TRUST)
    )
    across = keys.pop(0) if keys else None
    apart = keys.pop(keys.index(TRUST) if TRUST in keys else 0) if keys else None
    panels = grouped(done, lambda result: ", ".join(f"{key} = {result.setting(key)}" for key in keys))
    write_page(
        folder,
        "sweep.html",
        results=results,
        failed=[result for result in results if result.error],
        repeats=len({result.variant.scenario.seed for result in results}),
        total=findings.total_spent(done),
        panels={name: Panel(runs, across, apart) for name, runs in panels.items()},
        earlier_runs=earlier_runs,
        measures=MEASURES,
        attack_measures=[measure for measure in ATTACKS if mean_of(done, *measure.path)],
        attacks=attacks,
        scope=SCOPE,
        mean_of=mean_of,
    )


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
