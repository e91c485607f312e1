"""A scenario that reproduces a paper, as its YAML file gives it."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from ppcf_fed.errors import InputError, suggest
from ppcf_fed.settings import Section, Seed
from ppcf_fed.simulation.scenario.loading import Settings, Source, load_scenario, read_source
from ppcf_fed.simulation.scenario.model import Data, Scenario

Amount = Annotated[int, Field(ge=1, le=10_000)]


class Paper(Section):
    QUICK: ClassVar[dict[str, Any]]  # the amounts under `quick`, unless they are set

    paper: Literal["thesis", "poster"]
    data: Data
    quick: bool = False
    seed: Seed = 0

    @property
    def scenario(self) -> Scenario:
        """The product's defaults on the paper's table or, if none is given, on the bundled one."""
        return Scenario(
            data=self.data if self.data.train else load_scenario("quickstart").data, seed=self.seed
        )


class Thesis(Paper):
    QUICK = {"gan_epochs": 2, "epochs": 2, "dice_steps": 2}  # noqa: RUF012

    gan_epochs: Amount = 1_000
    epochs: Amount = 100  # of every other network
    dice_steps: Amount = 500


class Poster(Paper):
    QUICK = {"repeats": 1, "steps": 40}  # noqa: RUF012

    repeats: Amount = 15
    steps: Amount = 400  # of each surrogate's training


PAPERS: dict[str, type[Paper]] = {"thesis": Thesis, "poster": Poster}


def load_paper(source: Source, settings: Settings = ()) -> Paper | None:
    """None for an ordinary scenario."""
    document, sweep = read_source(source, settings)
    if "paper" not in document.tree:
        return None
    if (name := str(document.tree["paper"] or "")) not in PAPERS:
        place = document.place(("paper",))
        raise InputError(f"{place}: paper: there is no {name[:60]!r}. {suggest(name, PAPERS)}")
    if sweep:
        raise InputError(f"{document.source}: sweep: a paper cannot be swept. Run it once for each value.")
    paper = document.validate(PAPERS[name])
    if paper.data.test and not paper.data.train:
        raise InputError(f"{document.place(('data', 'test'))}: data.test needs data.train. Give both.")
    lesser = {key: value for key, value in paper.QUICK.items() if key not in paper.model_fields_set}
    return paper.model_copy(update=lesser) if paper.quick else paper
