"""`ppcf hospital start`: keep a SuperNode connected, and answer what it fetches with the installed app."""

import logging
import math
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

import httpx
from flwr.app import Context, Error, Message
from flwr.supercore.constant import TaskType
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message

from ppcf_clients.app import app
from ppcf_clients.hospital import MALFORMED
from ppcf_fed.deployment import folders, hospital
from ppcf_fed.deployment.consortium import Consortium
from ppcf_fed.deployment.executor import Executor
from ppcf_fed.deployment.keys import NODE_KEY
from ppcf_fed.deployment.processes import bypass_proxy_for_loopback, running
from ppcf_fed.errors import TrainingError
from ppcf_fed.federation.storage import StorageError
from ppcf_fed.federation.transport import REFUSED

LOG = "supernode.log"
POLL_SECONDS = 0.2
RESTART_SECONDS = 5
LEAST_REPLY_SECONDS = 0.5

_log = logging.getLogger(__name__)


def serve(folder: Path) -> NoReturn:
    context, consortium = hospital.open_node(folder), hospital.read_pinned(folder)
    bypass_proxy_for_loopback()
    with folders.locked(folder):
        _log.info("The table is in order. Waiting for runs from %s.", consortium.address)
        while True:
            _attend(folder, consortium, context)
            _explain_exit((folder / LOG).read_text(errors="replace"), folder, consortium)
            time.sleep(RESTART_SECONDS)


def _attend(folder: Path, consortium: Consortium, context: Context) -> None:
    """For as long as one SuperNode lasts. It exits whenever the coordinator starts anew."""
    with TemporaryDirectory(prefix="ppcf-") as scratch, closing(Executor(Path(scratch))) as executor:
        (certificate := Path(scratch, "coordinator.pem")).write_bytes(consortium.certificate_pem)
        options = ["--superlink", consortium.address, "--root-certificates", certificate]
        options += ["--auth-supernode-private-key", folder / NODE_KEY]
        with running(
            folder / LOG, "flower-supernode", *options, *executor.options, FLWR_HOME=scratch
        ) as node:
            try:
                while node.poll() is None:
                    time.sleep(POLL_SECONDS)
                    _answer_next(executor, context)
            except StorageError:
                raise
            except Exception as error:  # a SuperNode would wait for ever for the reply
                _log.warning("A request was lost (%r). The coordinator will send it again.", error)


def _answer_next(executor: Executor, context: Context) -> None:
    try:
        token = executor.acquire(TaskType.CLIENT_APP)
    except httpx.TransportError:  # the SuperNode is starting or stopping
        return
    if token:
        with executor.working(token) as client:
            _answer(client, context)


def _answer(client: RuntimeHttpClient, context: Context) -> None:
    message, flower_context, _run, _bundle = pull_task_input(client)
    start = time.monotonic()
    if message.metadata.message_type == "train":
        reply = app(message, context)
    else:
        reply = Message(Error(REFUSED, MALFORMED), reply_to=message)
    if reply.has_error():
        _log.warning("Refused a request: %s.", reply.error.reason)
    time.sleep(padding(time.monotonic() - start))
    # Made anew, because a message carries the moment at which it was made.
    body = reply.error if reply.has_error() else reply.content
    push_message(client, Message(body, reply_to=message), flower_context)


def padding(seconds: float) -> float:
    """Flower tells the server how long each reply took, which grows with the rows. So that is rounded up."""
    return float(2 ** math.ceil(math.log2(max(seconds, LEAST_REPLY_SECONDS))) - seconds)


def _explain_exit(output: str, folder: Path, consortium: Consortium) -> None:
    if "CERTIFICATE_VERIFY_FAILED" in output:
        raise TrainingError(
            f"The server at {consortium.address} does not have the certificate that this hospital pinned. "
            "Nothing was sent to it. Ask the coordinator."
        )
    if "Failed to activate SuperNode" in output:
        _log.warning(
            "The coordinator does not admit this hospital. After a crash that lasts a minute; "
            "if it goes on, the hospital is not on the coordinator's roster. Trying again."
        )
    else:
        _log.info("The SuperNode stopped, as %s tells. Starting it again.", folder / LOG)
