"""The coordinator's only open port.

A SuperLink serves hospitals and its own controls on one port, and the controls ask for no password:
whoever reaches them can register a node or start a run. So it stays on loopback, behind this.
"""

import logging
import socket
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from ppcf_fed import hosting
from ppcf_fed.deployment.consortium import host_and_port
from ppcf_fed.errors import InputError

MAX_BYTES = 32_000_000  # twice the largest sum
MAX_CONNECTIONS = 4_000
CALLS = (
    *("activate-node", "deactivate-node", "send-node-heartbeat", "get-run", "get-fab"),
    *("pull-messages", "push-messages", "pull-object", "push-object", "confirm-message-received"),
)


def listen(address: str) -> socket.socket:
    """The socket for hospitals, opened first so that a taken port is reported at once."""
    try:
        return hosting.listen(*host_and_port(address))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(
            f"Cannot listen on {address} ({cause}). Give another address with --listen."
        ) from None


@contextmanager
def gateway(port: socket.socket, superlink: str, certificate: Path, key: Path) -> Iterator[None]:
    """Pass a SuperNode's calls, and no others, on to the SuperLink for the length of the block."""
    trusted = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusted.load_verify_locations(certificate)
    client = httpx.AsyncClient(base_url=f"https://{superlink}", verify=trusted, timeout=60, trust_env=False)

    async def forward(request: Request) -> Response:
        # The server reads no more than the stated length.
        if (
            "transfer-encoding" in request.headers
            or int(request.headers.get("content-length", 0)) > MAX_BYTES
        ):
            return Response(status_code=413)
        try:
            headers, body = _passed_on(request.headers), await request.body()
            answer = await client.post(request.scope["path"], content=body, headers=headers)
        except (httpx.TransportError, ClientDisconnect):
            return Response(status_code=503)
        return Response(answer.content, answer.status_code, _passed_on(answer.headers))

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with client:
            yield

    routes = [Route(f"/v1/fleet/{call}", forward, methods=["POST"]) for call in CALLS]
    server = hosting.make_server(
        Starlette(routes=routes, lifespan=lifespan), (certificate, key), MAX_CONNECTIONS
    )
    logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)  # or any stranger could fill the terminal
    with hosting.in_thread(server, port):
        yield


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.startswith(("flwr-", "content-type"))}
