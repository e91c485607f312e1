"""What the attacks found: first whether any patient got out, and then a line an attack."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePath
from textwrap import fill

from ppcf_fed.evaluation.attacks.findings import Figures
from ppcf_fed.evaluation.reports.measures import ATTACKS

WIDTH = 100  # of the terminal's lines
MOST_NAMED = 4  # of a sweep's settings in one list, and of its verdicts for one attack
OWN = "own"  # stands for the file of a model that was given in Python
SOURCES = {
    "real": "The answers were real rows, a baseline that no ε covers",
    "real-noised": "The answers were real rows with added noise, a baseline that no ε covers",
}

Runs = list[tuple[str, Figures]]  # each run's settings in words, and its metrics


@dataclass(frozen=True)
class Verdict:
    alarming: bool
    headline: str
    caveats: list[str]  # what was attacked in the release's place
    lines: dict[str, str]  # by attack; a sweep's has a part for each way in which its runs ended
    scope = (
        "Differential privacy protects patients. It does not protect the model, or facts about the "
        "population. An attack that fails shows only that this attack failed."
    )

    def __str__(self) -> str:
        told = [fill(text, WIDTH) for text in (self.headline, *self.caveats)]
        for name, line in self.lines.items():
            for number, part in enumerate(f"{name}: {line}".splitlines()):
                told.append(
                    fill(part, WIDTH, initial_indent="  " if number else "- ", subsequent_indent="    ")
                )
        return "\n".join([*told, fill(self.scope, WIDTH)])


def alarming(metrics: Figures) -> bool:
    """Whether patients got out, beyond what a guarantee allows, or the guarantee was refuted."""
    return _any(metrics, "leaked") or _any(metrics, "refuted")


def verdict(metrics: Figures) -> Verdict:
    return verdict_over([("", metrics)])


def verdict_over(runs: Runs) -> Verdict:
    """Runs that ended alike are told together."""
    caveats: dict[str, Runs] = defaultdict(list)
    for run in runs:
        for caveat in _caveats(run[1]["provider"]):
            caveats[caveat].append(run)
    names = dict.fromkeys(name for _, metrics in runs for name in metrics["attacks"])
    return Verdict(
        any(alarming(metrics) for _, metrics in runs),
        _headline(runs),
        [f"{_where(some, runs)}{caveat}." for caveat, some in caveats.items()],
        {name: _line(name, runs) for name in names},
    )


def _any(metrics: Figures, key: str) -> bool:
    return any(found.get(key) for found in metrics.get("attacks", {}).values())


def _headline(runs: Runs) -> str:
    told = []
    if leaked := [run for run in runs if _any(run[1], "leaked")]:
        told.append("PATIENTS GOT OUT" + (f" in {len(leaked)} of {len(runs)} runs." if runs[1:] else "."))
    if any(_any(metrics, "refuted") for _, metrics in runs):
        told.append("THE STATED ε IS FALSE, so patients are not protected as promised.")
    if told:
        return " ".join(told)
    if any(found.get("leaked") is False for _, metrics in runs for found in metrics["attacks"].values()):
        limited = any(found.get("limit_auc") for _, metrics in runs for found in metrics["attacks"].values())
        return f"No patient got out, beyond what chance {'or the stated ε ' * limited}allows."
    return "Whether a patient got out was not tested. The membership and linkage attacks test that."


def _caveats(provider: Figures) -> list[str]:
    caveats = [SOURCES[provider["source"]]] if provider["source"] in SOURCES else []
    if provider["model"] == "overfitted":
        caveats.append("The model was overfitted on purpose, a baseline that no ε covers")
    elif provider["model"] != "released":
        name = "" if provider["model"] == OWN else f", {PurePath(provider['model']).name}"
        caveats.append(
            f"The model was your own{name}. The promise covers the synthetic rows and not that model, "
            "so no ε limits what it gives away"
        )
    return caveats


def _line(name: str, runs: Runs) -> str:
    tried = [(settings, metrics["attacks"][name]) for settings, metrics in runs if name in metrics["attacks"]]
    groups: dict[str, Runs] = defaultdict(list)
    for settings, found in sorted(tried, key=lambda run: not (run[1]["leaked"] or run[1]["refuted"])):
        groups[found["verdict"]].append((settings, found))
    told = []
    for text, some in list(groups.items())[:MOST_NAMED]:
        evidence = _ranges(name, some) if some[1:] else some[0][1]["evidence"]
        told.append(f"{_where(some, runs)}{text}" + (f" ({evidence})." if evidence else "."))
    if len(groups) > MOST_NAMED:
        told.append("sweep.csv has the other runs' verdicts.")
    return "\n".join(told)


def _where(some: Runs, runs: Runs) -> str:
    """Which of the runs these are, by the fewest settings that tell them apart."""
    if len(some) == len(runs):
        return "In every run: " if runs[1:] else ""
    shared = [part for part in some[0][0].split(", ") if all(part in each.split(", ") for each, _ in some)]
    if any(shared) and len(some) == sum(set(shared) <= set(each.split(", ")) for each, _ in runs):
        return f"With {', '.join(shared)}: "
    settings = list(dict.fromkeys(settings for settings, _ in some))
    count = f"In {len(some)} of {len(runs)} runs"
    whole = len(some) == sum(each in settings for each, _ in runs)
    if len(settings) > MOST_NAMED or not all(settings):
        return f"{count}: "
    return f"{'With' if whole else f'{count}, with'} {'; '.join(settings)}: "


def _ranges(name: str, runs: Runs) -> str:
    """The lowest and highest of each headline figure."""
    told = []
    for measure in (measure for measure in ATTACKS if measure.path[1] == name):
        values = [found for _, found in runs]
        for key in measure.path[2:]:
            values = [value[key] for value in values if value.get(key) is not None]
        if known := sorted(values):  # type: ignore[type-var]
            told.append(f"{measure.name} from {known[0]:{measure.style}} to {known[-1]:{measure.style}}")
    return "; ".join(told)
