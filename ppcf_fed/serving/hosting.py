"""Running the app on a port."""

import socket
import ssl
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from threadpoolctl import threadpool_limits

from ppcf_fed.errors import InputError
from ppcf_fed.provider import Provider
from ppcf_fed.serving.app import LOOPBACK_NAMES, create_app
from ppcf_fed.serving.keys import Keys

Tls = tuple[Path, Path] | None  # a certificate and its private key


def serve(provider: Provider, host: str, port: int, keys: Keys | None = None, tls: Tls = None) -> None:
    """Answer until interrupted."""
    if not provider.manifest.private:
        raise InputError(
            "This release is not private, and its answers could leak patients. "
            "Train one without `trust: none` or `noise_seed`."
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
    server = _server(provider, keys, None)
    with _listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield _url(listener, None)
        finally:
            server.should_exit = True
            thread.join()


def _server(provider: Provider, keys: Keys | None, tls: Tls) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(provider, keys),
        access_log=False,  # a careless client may put values in a URL
        log_config=None,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=10,
        ssl_certfile=tls and tls[0],
        ssl_keyfile=tls and tls[1],
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise InputError(f"--tls: {error.strerror}. Give a certificate and its key, as PEM files.") from None
    return uvicorn.Server(config)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket, tls: Tls) -> str:
    host, port = listener.getsockname()[:2]
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
