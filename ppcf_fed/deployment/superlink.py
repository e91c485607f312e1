"""A SuperLink for the length of one run, and requests that are repeated until they are answered."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from flwr.app import Message
from flwr.serverapp import Grid

from ppcf_fed.deployment.consortium import Consortium, node_key_pem
from ppcf_fed.deployment.gateway import gateway, listen
from ppcf_fed.deployment.journal import Allowance, Ask
from ppcf_fed.deployment.keys import LOOPBACK, TLS_KEY
from ppcf_fed.deployment.processes import bypass_proxy_for_loopback, free_port, last_words, running
from ppcf_fed.errors import TrainingError
from ppcf_fed.federation.messages import VERSION
from ppcf_fed.federation.runtimes.flower import Executor, address, registrar, submit_run
from ppcf_fed.federation.transport import REFUSED, Packed, from_content

LOG = "superlink.log"
POLL_SECONDS = (0.04, 1.0)  # when a reply has just fallen due, and at most
NOTICE_SECONDS = 60
REPEAT_SECONDS = (10, 60)  # before a request is first sent again, and at most

# A run needs a bundle. This one holds no code, and no party would run any.
BUNDLE = f"""\
[project]
name = "ppcf-fed"
version = "{VERSION}"
description = "Hospitals train a private generator and classifier together"
license = "MIT"

[tool.flwr.app]
publisher = "ppcf-fed"

[tool.flwr.app.components]
serverapp = "ppcf_server.app:app"
clientapp = "ppcf_clients.app:app"
"""


# Whether a hospital is still worth waiting for, so many seconds after its reply was due.
Awaited = Callable[[str, float], bool]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Link:
    grid: Grid
    nodes: Mapping[str, int]
    awaited: Awaited
    allowance: Allowance
    check: Callable[[], None]

    def ask(self, requests: Mapping[str, Packed], round_: int) -> Iterator[tuple[str, Packed]]:
        """Each hospital's reply as it comes.

        A message that a node fetched before it was killed is gone. A repeat costs the hospital nothing.
        """
        waiting, asked = dict(requests), dict[str, str]()
        start = time.monotonic()
        notice = start + NOTICE_SECONDS
        allowed = {name: self.allowance(name, request) for name, request in requests.items()}
        send_at, pauses = dict.fromkeys(waiting, start), dict.fromkeys(waiting, REPEAT_SECONDS[0])
        while waiting := {
            name: request
            for name, request in waiting.items()
            if self.awaited(name, time.monotonic() - start - 2 * allowed[name])  # a restart begins anew
        }:
            self.check()
            now = time.monotonic()
            to_send = [name for name in waiting if send_at[name] <= now]
            online = set(self.grid.get_node_ids()) if to_send else set()
            for name in to_send:
                if self.nodes[name] in online:
                    message = address(waiting[name], self.grid.run.run_id, self.nodes[name], round_)
                    asked |= dict.fromkeys(self.grid.push_messages([message]), name)
                    send_at[name] = max(now, start + allowed[name]) + pauses[name]
                    pauses[name] = min(2 * pauses[name], REPEAT_SECONDS[1])
            if now > notice:
                _log.info("Still waiting for %s.", ", ".join(waiting))
                notice += NOTICE_SECONDS
            early = start + min(map(allowed.__getitem__, waiting)) - time.monotonic()
            time.sleep(min(max(early, -early / 8, POLL_SECONDS[0]), POLL_SECONDS[1]))
            for reply in self.grid.pull_messages(list(asked)):
                name = asked.pop(reply.metadata.reply_to_message_id)
                if (packed := _content(name, reply)) and waiting.pop(name, None):
                    yield name, packed


def _content(name: str, reply: Message) -> Packed | None:
    if reply.has_content():
        return from_content(reply.content)
    if reply.error.code == REFUSED:
        raise TrainingError(f"{name} refused: {reply.error.reason}.")
    return None  # Flower's notice that the node is away


@contextmanager
def superlink(
    awaited: Awaited, bind: str | None, folder: Path, consortium: Consortium, allowance: Allowance
) -> Iterator[Ask]:
    """A way to ask the roster's hospitals, for the length of the block."""
    bypass_proxy_for_loopback()
    with ExitStack() as stack:
        port = stack.enter_context(listen(bind or consortium.address))
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="ppcf-")))
        pem, certificate, key = consortium.certificate_pem, scratch / "coordinator.pem", folder / TLS_KEY
        certificate.write_bytes(pem)
        executor = stack.enter_context(closing(Executor(scratch, LOOPBACK, free_port(), pem)))
        options = ["--ssl-certfile", certificate, "--ssl-ca-certfile", certificate, "--ssl-keyfile", key]
        options += ["--enable-supernode-auth", "--disable-runtime-dependency-installation"]
        process = stack.enter_context(
            running(folder / LOG, "flower-superlink", *options, *executor.options, FLWR_HOME=str(scratch))
        )

        def check() -> None:
            if process.poll() is not None:
                raise TrainingError(f"The SuperLink stopped:\n{last_words(folder / LOG)}")

        nodes = _register(consortium, executor.address, check)
        stack.enter_context(gateway(port, executor.address, certificate, key))
        flwr_run(scratch, executor.address)
        grid = stack.enter_context(executor.grid())
        try:
            _log.info("Waiting for the hospitals at %s.", consortium.address)
            yield _Link(grid, nodes, awaited, allowance, check).ask
        except httpx.HTTPError as error:
            raise TrainingError(f"The SuperLink failed ({error}). See {folder / LOG}.") from None


def _register(consortium: Consortium, superlink: str, check: Callable[[], None]) -> dict[str, int]:
    """Each hospital's node, once the SuperLink is up. No other node is admitted."""
    nodes = {}
    with registrar(superlink, consortium.certificate_pem) as register:
        for member in consortium.hospitals:
            while member.name not in nodes:
                check()
                try:
                    nodes[member.name] = register(node_key_pem(member.node_key))
                except httpx.ConnectError:
                    time.sleep(POLL_SECONDS[0])
    return nodes


def flwr_run(scratch: Path, superlink: str) -> None:
    """Submit a run, so that the SuperLink has one whose messages it will carry."""
    (bundle := scratch / "app").mkdir(exist_ok=True)
    (bundle / "pyproject.toml").write_text(BUNDLE)
    submit_run(superlink, (scratch / "coordinator.pem").read_bytes(), bundle)
