"""What a sweep shows, in sentences. None claims a difference whose interval includes zero."""

from ppcf_fed.evaluation.reports.findings import Gain, by_trust
from ppcf_fed.evaluation.reports.measures import HEADLINES, Measure
from ppcf_fed.evaluation.reports.panel import EPSILON, TRUST, Panel
from ppcf_fed.evaluation.reports.results import Estimate, Result, by_seed, difference, mean_of, paired


def comparison(measure: Measure, found: Estimate, preposition: str, first: str, second: str) -> str:
    """`found` is `first` less `second`."""
    size = _amount(Estimate(abs(found.mean), found.margin), measure.style)
    way = "higher" if found.mean > 0 else "lower"
    contrast = f"{measure.name} was {size} {way} {preposition} {first} than {preposition} {second}"
    if not found.margin and size == _amount(Estimate(0, found.margin), measure.style):
        return f"{measure.name} was about the same {preposition} {first} as {preposition} {second}"
    if found.margin is None:
        return f"in one run, which may be chance, {contrast}"
    if found.excludes_zero:
        return contrast
    signed = _amount(found, f"+{measure.style}")
    return f"no difference in {measure.name} is shown between {first} and {second} ({signed})"


def _amount(difference: Estimate | float, style: str) -> str:
    """A difference between shares is in points, which nobody takes for a share of a share."""
    return format(difference, style).replace("%", "") + " points" * ("%" in style)


def along(panel: Panel, measure: Measure) -> tuple[str, bool]:
    """The lead line's end against its origin, and whether the sentence names a difference."""
    found = difference(panel.runs(panel.lead, panel.end), panel.runs(panel.lead, panel.origin), *measure.path)
    if found is None or panel.end == panel.origin:
        return sentence(f"{measure.name} at each setting"), False
    told = comparison(measure, found, "at", panel.at(panel.end), panel.at(panel.origin))
    return sentence(
        f"with {panel.lead}, {told}" if panel.lead else told
    ), found.excludes_zero or found.margin is None


def between(panel: Panel, measure: Measure, place: str, opening: str | None = None) -> str | None:
    """The lead line against its rival."""
    found = difference(panel.runs(panel.lead, place), panel.runs(panel.rival, place), *measure.path)
    if panel.rival is None or found is None:
        return None
    told = comparison(measure, found, "with", panel.lead, panel.rival)
    return (opening or f"At {panel.at(place)}, ") + told


def losses(panel: Panel, line: str, measure: Measure) -> dict[str, Estimate]:
    """At each ε, how much worse the measure is than with no privacy."""
    noiseless = by_seed(by_trust(panel.results).get("none", []), *measure.path)
    found = {}
    for place in panel.places:
        runs = [run for run in panel.runs(line, place) if run.variant.scenario.privacy.trust != "none"]
        baseline = _own_baseline(runs, measure) or noiseless
        if change := paired(by_seed(runs, *measure.path), baseline):
            found[place] = Estimate(-measure.sign * change.mean, change.margin)
    return found


def _own_baseline(runs: list[Result], measure: Measure) -> dict[int, float]:
    section, *key = measure.path
    return by_seed(runs, "without_noise", *key) if section == "classifier" else {}


def smallest_epsilon(by_epsilon: dict[str, Estimate], tolerated: float) -> str | None:
    """The first ε whose loss's whole interval is tolerated, if no larger ε's mean speaks against it."""
    smallest = None
    for epsilon, loss in reversed(by_epsilon.items()):
        if loss.mean > tolerated:
            break
        if loss.mean + (loss.margin or 0) <= tolerated:
            smallest = epsilon
    return smallest


def answers(panel: Panel) -> list[str]:
    """What a sweep's report starts with: a paragraph for each headline figure that its runs have."""
    paragraphs = []
    for measure in HEADLINES:
        if panel.across == EPSILON and (by_epsilon := losses(panel, panel.lead, measure)):
            paragraphs.append(_enough(panel, measure, by_epsilon))
        elif panel.varies(measure.path):
            told = [along(panel, measure)[0], between(panel, measure, panel.focus)]
            paragraphs.append(" ".join(f"{text}." for text in told if text))
        elif found := mean_of(panel.results, *measure.path):
            paragraphs.append(sentence(f"{measure.name} was {found:{measure.style}}."))
    return paragraphs


def _enough(panel: Panel, measure: Measure, by_epsilon: dict[str, Estimate]) -> str:
    tolerated = measure.losses[1]
    smallest = smallest_epsilon(by_epsilon, tolerated)
    place = smallest or list(by_epsilon)[-1]
    loss = by_epsilon[place]
    keeps = "kept, in one run," if loss.margin is None else "is shown to keep"
    goal = f"{keeps} {measure.name} within {_amount(tolerated, measure.style)} of no privacy"
    if smallest:
        told = f"ε = {place} is the smallest tried that {goal}: the loss is {_amount(loss, measure.style)}."
    else:
        told = f"no ε tried {goal}: at ε = {place} the loss is {_amount(loss, measure.style)}."
    told = sentence(f"with {panel.lead}, {told}" if panel.lead else told)
    federated = panel.apart == TRUST and panel.rival == "central"
    cost = between(panel, measure, place, "What federation costs there: " if federated else None)
    return f"{told} {cost}." if cost else told


def gaining(gains: list[Gain], by: str) -> str:
    """Whether hospitals serve their own patients better `by` joining, or by adapting the release."""
    found = [gain.gain for gain in gains if gain.gain]
    if not found:
        return f"No hospital has enough test patients to show whether it gains by {by}"
    if all(gain.margin is None for gain in found):
        return f"One run cannot show which hospitals gain by {by}"
    shown = [gain.mean for gain in found if gain.excludes_zero]
    winners, losers = sum(mean > 0 for mean in shown), sum(mean < 0 for mean in shown)
    told = f"{winners or 'none'} of {len(gains)} hospitals"
    return f"A gain by {by} is shown for {told}" + f", and a loss for {losers}" * bool(losers)


def sentence(text: str) -> str:
    """With a capital, unless it starts with ε."""
    return text[0].upper() + text[1:] if text[0].isascii() else text
