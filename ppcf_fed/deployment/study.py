"""study.yaml: the part of a scenario that a coordinator chooses."""

from pathlib import Path

from ppcf_fed.deployment.folders import from_options
from ppcf_fed.scenario.model import ClassifierOptions, Data, Privacy, Scenario, Seed, Synthesizer, Training
from ppcf_fed.scenario.section import Section
from ppcf_fed.schema import Schema

STUDY = "study.yaml"

TEMPLATE = """\
# What the next run trains. These sections, and `classifier` and `seed`, are as in a scenario.
privacy:
  epsilon: 1
  delta: 1e-6
  trust: secure
  colluding: 1
synthesizer:
  rows: 20000
"""


class Study(Section):
    privacy: Privacy = Privacy()
    synthesizer: Synthesizer = Synthesizer()
    classifier: ClassifierOptions = ClassifierOptions()
    seed: Seed = 0

    def training(self, schema: Schema, hospitals: int, source: Path) -> Training:
        # A scenario must name a table. Nothing reads this one.
        data = Data(table_schema=schema, train=Path())
        return from_options(Scenario, str(source), data=data, **dict(self)).training(hospitals)


def noise_seed(run: Study | Scenario) -> str | None:
    return None if run.privacy.noise_seed is None else f"{run.privacy.noise_seed}/{run.seed}"
