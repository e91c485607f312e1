"""Running the app on a port."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from threadpoolctl import threadpool_limits

from ppcf_fed.errors import InputError
from ppcf_fed.hosting import Tls, in_thread, listen, make_server
from ppcf_fed.provider import Provider
from ppcf_fed.serving.app import LOOPBACK_NAMES, create_app
from ppcf_fed.serving.keys import Keys


def serve(provider: Provider, host: str, port: int, keys: Keys | None = None, tls: Tls = None) -> None:
    """Answer until interrupted."""
    if not provider.manifest.private:
        raise InputError(
            "This release is not private, and its answers could leak patients. "
            "Serve one that was not adapted, and was trained without `trust: none` or `noise_seed`."
        )
    if keys is None and host not in LOOPBACK_NAMES:
        raise InputError(
            f"--host {host}: other machines need API keys. Make one with `ppcf keys add`; give --keys."
        )
    provider.request()  # a policy that no request could meet is refused now
    server = _server(provider, keys, tls)
    with _listen(host, port) as listener, threadpool_limits(1), suppress(KeyboardInterrupt):
        print(f"Serving at {_url(listener, tls)}/ (stop with Ctrl-C)", file=sys.stderr, flush=True)
        server.run([listener])


@contextmanager
def served(provider: Provider, keys: Keys | None = None) -> Iterator[str]:
    """The URL of a provider that runs in a thread, on loopback, for a simulation to probe."""
    with _listen("127.0.0.1", 0) as listener, in_thread(_server(provider, keys, None), listener):
        yield _url(listener, None)


def _server(provider: Provider, keys: Keys | None, tls: Tls) -> uvicorn.Server:
    app = create_app(provider, keys)
    try:
        return make_server(app, tls)
    except OSError as error:
        raise InputError(f"--tls: {error.strerror}. Give a certificate and its key, as PEM files.") from None


def _listen(host: str, port: int) -> socket.socket:
    try:
        return listen(host, port)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another.") from None


def _url(listener: socket.socket, tls: Tls) -> str:
    host, port = listener.getsockname()[:2]
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
