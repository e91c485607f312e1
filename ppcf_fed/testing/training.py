"""The contracts of a synthesizer and of a classifier."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ppcf_fed.api import fit
from ppcf_fed.evaluation import scores
from ppcf_fed.provider import Provider, load
from ppcf_fed.testing.patients import SCHEMA, patients, require

TRAINING_ROWS = 4_000
MOST_DISTANCE, LEAST_AUC = 0.1, 0.65  # loose, so that only a fault misses them

_PAIR = SCHEMA | {"columns": {name: SCHEMA["columns"][name] for name in ("smoking", "ill")}}
# Each is a table's rows, its schema, and the settings.
_HARD_CASES: dict[str, tuple[int, dict[str, Any], dict[str, Any]]] = {
    "with no noise": (500, SCHEMA, {"privacy.trust": "none"}),
    "where noise swamps the counts": (40, SCHEMA, {"privacy.epsilon": 0.05, "privacy.trust": "local"}),
    "on two columns": (500, _PAIR, {}),
}


def check_synthesizer(synthesizer: Any) -> None:
    """Check a synthesizer's class, instance or name: it is repeatable, robust and storable, and it learns.

    Example:
        ppcf_fed.testing.check_synthesizer(Mst)
    """
    synthetic = _check_training(synthesizer=synthesizer).sample(TRAINING_ROWS, seed=0)
    shares = [table.smoking.value_counts(normalize=True) for table in (patients(TRAINING_ROWS), synthetic)]
    distance = shares[0].sub(shares[1], fill_value=0).abs().sum() / 2
    require(distance < MOST_DISTANCE, f"The rows must be like real ones, but a column is {distance:.0%} off.")


def check_classifier(classifier: Any) -> None:
    """Check a classifier's class, instance or name: it is repeatable, robust and storable, and it learns.

    Example:
        ppcf_fed.testing.check_classifier(Descent)
    """
    release, test = _check_training(classifier=classifier), patients(2_000, seed=1)
    auc = scores.auc((test.ill == "yes").to_numpy(), release.predict_proba(test)[:, 1]) or 0.5
    require(auc > LEAST_AUC, f"The model must learn a plain outcome, but its AUC is {auc:.2f}.")


def _check_training(**plugin: Any) -> Provider:
    def trained(rows: int, schema: dict[str, Any], settings: dict[str, Any]) -> Provider:
        usual = {"hospitals.count": 3, "privacy.noise_seed": 0, "synthesizer.rows": 100}
        return fit(patients(rows), schema, settings=usual | settings, **plugin)

    release, again = (trained(TRAINING_ROWS, SCHEMA, {"privacy.epsilon": 4}) for _ in range(2))
    require(
        release.id == again.id,
        "The same replies must give the same result, or a run cannot resume. Draw only from `random`.",
    )
    with TemporaryDirectory() as scratch:
        release.save(Path(scratch, "release"))
        stored, some = load(scratch), patients(50, seed=1)
    require(stored.predict(some).equals(release.predict(some)), "A stored release must predict the same.")
    for name, case in _HARD_CASES.items():
        try:
            trained(*case).sample(10)
        except Exception as error:
            raise AssertionError(f"Training must work {name}, but it raised {error!r}.") from error
    return release
