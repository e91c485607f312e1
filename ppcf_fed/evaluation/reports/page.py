"""Rendering a template. Every value is escaped, so users' text stays text."""

from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from ppcf_fed.evaluation.reports import plots
from ppcf_fed.evaluation.reports.verdict import alarming


def write_page(folder: Path, template: str, **values: Any) -> None:
    pages = Environment(
        loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("ppcf_fed.evaluation", "attacks")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals["plots"] = plots
    pages.tests["alarming"] = alarming
    pages.filters["percent"] = lambda share, places=0: "n/a" if share is None else f"{share:.{places}%}"
    pages.filters["figure"] = lambda value, places=3: "n/a" if value is None else f"{value:,.{places}f}"
    pages.filters["span"] = lambda ends, style=".3f": (
        "" if not ends else f"{ends[0]:{style}} to {ends[1]:{style}}"
    )
    (folder / "report.html").write_text(pages.get_template(template).render(values), encoding="utf-8")
