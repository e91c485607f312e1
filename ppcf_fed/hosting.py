"""Serving an ASGI app with uvicorn, for the provider and for the coordinator's gateway."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

Tls = tuple[Path, Path] | None  # a certificate and its private key

BACKLOG = 2_048
KEEP_ALIVE_SECONDS = 75  # longer than the usual 60 of a proxy in front
SHUTDOWN_SECONDS = 10


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Raises `OSError` if the address is taken or is not this machine's."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def make_server(app: ASGIApp, tls: Tls, most_connections: int | None = None) -> uvicorn.Server:
    """A server that is ready to run. Raises `OSError` if the certificate or its key cannot be used."""
    config = uvicorn.Config(
        app,
        access_log=False,  # a careless client may put values in a URL
        log_config=None,
        ws="none",
        server_header=False,
        limit_concurrency=most_connections,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        ssl_certfile=tls and tls[0],
        ssl_keyfile=tls and tls[1],
    )
    config.load()
    return uvicorn.Server(config)


@contextmanager
def in_thread(server: uvicorn.Server, listener: socket.socket) -> Iterator[None]:
    """The server answers for the length of the block."""
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
