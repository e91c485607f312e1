"""Training again as a release was trained: for an interval, an attack's shadows or a comparison."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ppcf_fed.errors import InputError
from ppcf_fed.plugins import registry
from ppcf_fed.release.model import Release


@contextmanager
def section(release: Release, kind: registry.Kind) -> Iterator[dict[str, Any]]:
    """The keys of the scenario's `synthesizer` or `classifier`, which hold for the length of the block."""
    manifest, part = release.manifest, kind[:-1]
    keys = dict(getattr(manifest.procedure, part, {}))  # format 1 records none
    name = getattr(manifest, part)
    if kind in release.plugins:
        with registry.lent(kind, release.plugins[kind]) as lent:
            yield keys | {"kind": lent}
    elif name is None or name in registry.names(kind):
        yield keys
    else:
        raise InputError(
            f"This takes training again, and the release's {part} {name[:60]!r} is not installed. "
            "Install it, or give its class that name with `ppcf_fed.plugins.register`."
        )


@contextmanager
def trained_alike(release: Release) -> Iterator[dict[str, Any]]:
    """The sections `privacy`, `synthesizer` and `classifier`, likewise."""
    if release.manifest.adapted:
        raise InputError(
            "This release was adapted, so it cannot be trained again. Use the one that it came from."
        )
    privacy = release.manifest.model_dump(
        include={"epsilon", "delta", "trust", "colluding"}, exclude_none=True
    )
    with section(release, "synthesizers") as synthesizer, section(release, "classifiers") as classifier:
        yield {"privacy": privacy, "synthesizer": synthesizer, "classifier": classifier}
