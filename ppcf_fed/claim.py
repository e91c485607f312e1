"""Keeping the top-level packages `clients` and `server` ours."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def _claim(package: str) -> None:
    """Load our own package of this name, even where a user's `server.py` comes first on the path."""
    spec = PathFinder.find_spec(package, [str(Path(__file__).parents[1])])
    assert spec and spec.loader
    loaded = sys.modules.get(package)
    if loaded is None:
        sys.modules[package] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[package])
    elif Path(loaded.__file__ or "").resolve() != Path(spec.origin or "").resolve():
        raise ImportError(f"{loaded.__file__} hides ppcf-fed's own package {package!r}. Rename it.")


def claim_parties() -> None:
    _claim("clients")
    _claim("server")
