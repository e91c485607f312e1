"""`ppcf hospital start`: keep a SuperNode connected, and answer what it fetches with the installed app."""

import logging
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from flwr.app import Context, Error, Message, MessageType

from ppcf_clients.app import app
from ppcf_clients.hospital import MALFORMED
from ppcf_fed.deployment import folders, hospital
from ppcf_fed.deployment.consortium import Consortium
from ppcf_fed.deployment.keys import LOOPBACK, NODE_KEY
from ppcf_fed.deployment.processes import bypass_proxy_for_loopback, free_port, running
from ppcf_fed.deployment.tethered import SHORTEST_PAUSE
from ppcf_fed.errors import TrainingError
from ppcf_fed.federation.runtimes.flower import Executor, Exit, why_exited
from ppcf_fed.federation.storage import StorageError
from ppcf_fed.federation.transport import REFUSED

LOG = "supernode.log"
POLL_SECONDS = 0.02
LOOKS_ANYWAY = 50  # polls, after which the SuperNode is asked for a task although its log has not grown
CALLS_A_SECOND = 50  # of the whole roster to the coordinator, up to Flower's own pause
RESTART_SECONDS = 5

_log = logging.getLogger(__name__)


def serve(folder: Path) -> NoReturn:
    """Answer the pinned coordinator until interrupted."""
    context, consortium = hospital.open_node(folder, paced=True), hospital.read_pinned(folder)
    bypass_proxy_for_loopback()
    with folders.locked(folder):
        _log.info("The table is in order. Waiting for runs from %s.", consortium.address)
        while True:
            _attend(folder, consortium, context)
            _explain_exit(folder, consortium)
            time.sleep(RESTART_SECONDS)


def _attend(folder: Path, consortium: Consortium, context: Context) -> None:
    """For as long as one SuperNode lasts. It exits whenever the coordinator starts anew."""
    with (
        TemporaryDirectory(prefix="ppcf-") as scratch,
        closing(Executor(Path(scratch), LOOPBACK, free_port())) as executor,
    ):
        (certificate := Path(scratch, "coordinator.pem")).write_bytes(consortium.certificate_pem)
        options = ["--superlink", consortium.address, "--root-certificates", certificate]
        options += ["--auth-supernode-private-key", folder / NODE_KEY]
        pause = max(5, len(consortium.hospitals)) / CALLS_A_SECOND
        environment = {"FLWR_HOME": scratch, SHORTEST_PAUSE: str(pause)}
        with running(folder / LOG, "flower-supernode", *options, *executor.options, **environment) as node:
            logged = 0
            try:
                while node.poll() is None:
                    _await_news(folder / LOG, logged)
                    logged = (folder / LOG).stat().st_size
                    executor.answer_next(partial(_answer, context))
            except StorageError:
                raise
            except Exception as error:  # a SuperNode would wait for ever for the reply
                _log.warning("A request was lost (%r). The coordinator will send it again.", error)


def _await_news(log: Path, size: int) -> None:
    """A SuperNode logs each message that it has fetched, and that is far cheaper to watch than to ask."""
    for _ in range(LOOKS_ANYWAY):
        if log.stat().st_size != size:
            return
        time.sleep(POLL_SECONDS)


def _answer(context: Context, message: Message) -> Message:
    if message.metadata.message_type == MessageType.TRAIN:
        reply = app(message, context)
    else:
        reply = Message(Error(REFUSED, MALFORMED), reply_to=message)
    if reply.has_error():
        _log.warning("Refused a request: %s.", reply.error.reason)
    return reply


def _explain_exit(folder: Path, consortium: Consortium) -> None:
    cause = why_exited((folder / LOG).read_text(errors="replace"))
    if cause is Exit.WRONG_CERTIFICATE:
        raise TrainingError(
            f"The server at {consortium.address} does not have the certificate that this hospital pinned. "
            "Nothing was sent to it. Ask the coordinator."
        )
    if cause is Exit.NOT_ADMITTED:
        _log.warning(
            "The coordinator does not admit this hospital. After a crash that lasts a minute; "
            "if it goes on, the hospital is not on the coordinator's roster. Trying again."
        )
    else:
        _log.info("The SuperNode stopped, as %s tells. Starting it again.", folder / LOG)
