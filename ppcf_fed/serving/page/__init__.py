"""The page for a patient. It holds the form alone: all that a record states comes with the answer."""

import hashlib
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined

from ppcf_fed.explain import wording
from ppcf_fed.provider import Provider
from ppcf_fed.serving import form


class Page(NamedTuple):
    """The text and the media type at each path, and a digest by which a page that is out of date is known."""

    files: dict[str, tuple[str, str]]
    edition: str


def render_page(provider: Provider, *, needs_key: bool) -> Page:
    """The page for this provider's columns."""
    html, script, style, paper = (
        (files(__package__) / name).read_text("utf-8")
        for name in ("page.html", "page.js", "page.css", "print.css")
    )
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(html)
    facts = {
        "schema": provider.task.schema,
        "fields": list(form.fields(provider.task.schema)),
        "wording": wording,
        "needs_key": needs_key,
        "outside": provider.task.outside is not None,
    }
    edition = hashlib.sha256((template.render(facts, edition="") + script).encode()).hexdigest()
    served = {
        "/": (template.render(facts, edition=edition), "text/html"),
        "/page.js": (script, "text/javascript"),
        "/page.css": (style, "text/css"),
        "/print.css": (paper, "text/css"),
    }
    return Page(served, edition)
