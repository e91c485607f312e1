"""All that we use of Ray beyond its public interface. No other module imports these parts.

tests/simulation/test_runtimes.py fails when an upgrade moves one.
"""

import os
import secrets
import site
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set these variables for the length of the block. Most of Ray's settings have no other way in."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def confined(home: Path) -> Iterator[dict[str, Any]]:
    """Options for `ray.init`. Started in here, Ray keeps to loopback and `home`, and asks for a token."""
    from ray._private import ray_constants

    # Without this file in its home, Ray probes the cloud providers' metadata address.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    variables = {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # use loopback
        # Otherwise any user of this machine could run code, and read rows, through Ray's ports.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with ExitStack() as stack:
        stack.callback(_reread_environment)
        stack.enter_context(environment(variables))
        stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
        ray_constants.ENABLE_RAY_CLUSTER = False
        _reread_environment()
        yield {"_temp_dir": str(home)}


def _reread_environment() -> None:
    """Ray reads its settings when it is imported, and has no public way to read them again."""
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()
