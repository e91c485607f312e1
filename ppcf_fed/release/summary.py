"""The release's one page for a privacy officer."""

from textwrap import fill

from ppcf_fed.privacy.trust import holds_against
from ppcf_fed.release.model import Manifest
from ppcf_fed.release.spending import Spending


def promise(manifest: Manifest) -> str:
    if manifest.adapted:
        return (
            "NOT PRIVATE: this model was adapted to one hospital's patients, with no noise. It, its answers "
            "and its synthetic rows can reveal them. Keep all of these wherever their records are kept."
        )
    if manifest.epsilon is None:
        return "NOT PRIVATE: no noise was added (trust: none). Do not share this release."
    if not manifest.private:
        return (
            "NOT PRIVATE: this is a study, with privacy.noise_seed or a baseline under `explanations`. "
            "Do not share this release."
        )
    return (
        f"The release is differentially private at ε = {manifest.epsilon:g} and δ = {manifest.delta:g}, for "
        f"adding or removing one {manifest.unit}. This holds against "
        f"{holds_against(manifest.trust, manifest.colluding)}."
        + " No id says whose each row is, so a patient with several rows is protected less."
        * (manifest.unit == "row")
    )


def headline(manifest: Manifest) -> list[str]:
    """What a command says first of the release that it wrote."""
    warning = [f"WARNING: {manifest.warning}"] if manifest.warning else []
    return [fill(text, 100) for text in (promise(manifest), *warning)]


def _rules(manifest: Manifest) -> dict[str, str]:
    sections = {
        "Rules that the schema declares": [rule.text for rule in manifest.table_schema.rulebook.rules],
        "Rules that training found, from noisy counts": [found.words for found in manifest.found_rules],
    }
    return {
        title: "\n".join(fill(text, initial_indent="- ", subsequent_indent="  ") for text in texts)
        for title, texts in sections.items()
        if texts
    }


def _model(manifest: Manifest) -> str:
    schema = manifest.table_schema
    if schema.target is None:
        return "A"
    return f"A model that flags {schema.outcome.condition} from a risk of {manifest.threshold:.2%}, a"


def summary(manifest: Manifest, spending: Spending) -> str:
    if manifest.adapted:
        return f"{fill(promise(manifest))}\n"
    schema = manifest.table_schema
    spent = [f"{share:7.1%}  {purpose}" for purpose, share in spending.shares().items()]
    public = "The schema and the hospitals' names, which are taken to be public."
    if schema.draft:
        public = (
            "The names of the columns and hospitals, and whatever was written into the drafted schema "
            "afterwards, which are taken to be public. The person who drafted it, who had the whole table."
        )
    several = f" Each patient may attend {spending.hospitals_per_patient} hospitals."
    free = "Predictions, explanations and further" if schema.target else "Further"
    checking = [
        f"ledger.json lists every reply of each of the {len(spending.hospitals)} hospitals as a Gaussian "
        "mechanism, with its noise multiplier, sampling rate and steps. Compose one hospital's entries "
        "with a tight accountant, such as the PLD accountant of Google's dp-accounting. A Rényi one may "
        "overstate ε by about a tenth.",
        "Take the draft's `threshold_delta` off δ first." * bool(schema.draft),
        "Its `held_out` entries paid for evaluation.json. They concern other patients than those trained on, "
        "so compose them by themselves." * bool(spending.held_out),
    ]
    sections = {
        "The promise": fill(promise(manifest) + several * (spending.hospitals_per_patient > 1)),
        **({"Warning": fill(manifest.warning)} if manifest.warning else {}),
        "What is here": fill(
            f"{_model(manifest)} generator of synthetic patients with {len(schema.columns)} columns, and "
            f"rows drawn from it. One ε covers all of it. {free} synthetic rows cost nothing more."
        ),
        **_rules(manifest),
        "What each hospital spent": "\n".join(spent or ["No budget was kept."]),
        "What the promise does not cover": fill(
            f"{public} Facts about the population, and the model itself. A patient with several rows that no "
            "`patient_id` joins, or at more hospitals than allowed for. Any other release from the same "
            "patients: their budgets add up. The run's metrics.json and report.html, which are measured on "
            "real rows."
        ),
        "How to check": fill(" ".join(filter(None, checking))),
    }
    return "\n".join(f"{title}\n{'-' * len(title)}\n{text}\n" for title, text in sections.items())
