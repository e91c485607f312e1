"""Rendering a template. Every value is escaped, so users' text stays text."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from ppcf_fed.evaluation.reports.verdict import alarming
from ppcf_fed.evaluation.scores import FEWEST


def write_page(folder: Path, template: str, **values: Any) -> None:
    """Write report.html: one file, which loads nothing else."""
    (folder / "report.html").write_text(_pages().get_template(template).render(values), encoding="utf-8")


@cache
def _pages() -> Environment:
    from ppcf_fed.evaluation.reports import drawing  # matplotlib is slow to import

    pages = Environment(
        loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("ppcf_fed.evaluation", "attacks")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals |= {"drawing": drawing, "fewest": FEWEST}
    pages.tests["alarming"] = alarming
    pages.filters["styled"] = _styled
    pages.filters["tested"] = _tested
    pages.filters["percent"] = lambda share, places=0: _styled(share, f".{places}%")
    pages.filters["figure"] = lambda value, places=3: _styled(value, f",.{places}f")
    pages.filters["span"] = lambda ends, style=".3f": (
        "" if not ends else f"{ends[0]:{style}} to {ends[1]:{style}}"
    )
    return pages


def _tested(rows: dict[str, int]) -> str:
    if "test_patients" in rows:
        return f"{rows['test']:,} visits of {rows['test_patients']:,} test patients"
    return f"{rows['test']:,} test patients"


def _styled(value: Any, style: str) -> str:
    return "n/a" if value is None else format(value, style).replace("± ", "±\N{NO-BREAK SPACE}")
