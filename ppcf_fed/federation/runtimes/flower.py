"""All that we use of Flower beyond its public interface. No other module imports these parts.

tests/deployment/test_flower_adapter.py fails when an upgrade moves one. Most are imported on first use,
because a simulation needs few of them and they take most of a second.
"""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from enum import Enum, auto
from functools import wraps
from hashlib import sha256
from pathlib import Path
from threading import Event, Thread
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

import httpx
from flwr.app import DEFAULT_TTL, Message, MessageType, Metadata
from flwr.serverapp import Grid
from flwr.supercore.constant import TaskType
from flwr.supercore.run import Run as FlowerRun

from ppcf_fed.federation.storage import save
from ppcf_fed.federation.transport import SERVER_NODE, Packed, to_deflated

if TYPE_CHECKING:
    from flwr.supercore.runtime import RuntimeHttpClient

__all__ = [
    "Executor",
    "Exit",
    "FlowerRun",
    "address",
    "poll_briskly",
    "refuse_redirects",
    "registrar",
    "submit_run",
    "why_exited",
]

HEARTBEAT_SECONDS = 10
IDLE_SECONDS, RETRY_SECONDS = 3, 0.02
GRID_TRIES = 3  # by default a grid waits for ever for a SuperLink that has died


class Exit(Enum):
    """Why a SuperNode ended."""

    WRONG_CERTIFICATE = auto()
    NOT_ADMITTED = auto()
    OTHER = auto()


def why_exited(log: str) -> Exit:
    """Read from a SuperNode's output, since its exit code is 1 for every failure."""
    if "CERTIFICATE_VERIFY_FAILED" in log:
        return Exit.WRONG_CERTIFICATE
    return Exit.NOT_ADMITTED if "Failed to activate SuperNode" in log else Exit.OTHER


def refuse_redirects() -> None:
    """Make this process's Flower clients treat a redirect as an error. Flower has no setting for that.

    Otherwise a coordinator could have a SuperNode post to any address in the hospital's network.
    """
    from flwr.supercore.protobuf.client import ProtobufClient

    construct = ProtobufClient.__init__

    @wraps(construct)
    def without_redirects(client: ProtobufClient, *arguments: Any, **options: Any) -> None:
        construct(client, *arguments, **options)
        client._client.follow_redirects = False

    ProtobufClient.__init__ = without_redirects  # type: ignore[method-assign, assignment]


def poll_briskly(shortest: float) -> None:
    """Make this process's SuperNode ask sooner after a message. Flower's pauses are fixed at 3 s and 0.5 s.

    The pause grows with the silence, from `shortest` to Flower's own, so an idle hospital asks no more often.
    """
    from flwr.supernode import start_client_internal as loop

    replied = time.monotonic()

    def sleep(seconds: float) -> None:
        nonlocal replied
        if seconds < IDLE_SECONDS:  # for the hospital's own reply, which takes no call to look for
            time.sleep(RETRY_SECONDS)
            replied = time.monotonic()
        else:
            time.sleep(min(seconds, max(shortest, (time.monotonic() - replied) / 8)))

    vars(loop)["time"] = SimpleNamespace(sleep=sleep)
    _retry_soon()


def _retry_soon() -> None:
    """A message is announced before its parts arrive, and Flower then waits a whole second for them."""
    from flwr.supercore.inflatable.inflatable_utils import pull_and_inflate_object_from_tree, pull_objects

    for pull in (pull_objects, pull_and_inflate_object_from_tree):
        assert pull.__kwdefaults__
        pull.__kwdefaults__["initial_backoff"] = RETRY_SECONDS


def address(packed: Packed, run_id: int, node: int, round_: int) -> Message:
    """A message to a hospital. Flower's public constructor raises outside Flower's own runtimes."""
    metadata = Metadata(
        run_id=run_id,
        message_id="",
        src_node_id=SERVER_NODE,
        dst_node_id=node,
        reply_to_message_id="",
        group_id=str(round_),
        created_at=time.time(),
        ttl=DEFAULT_TTL,
        message_type=MessageType.TRAIN,
    )
    return cast(Message, Message(content=to_deflated(packed), metadata=metadata))  # type: ignore[call-overload]


@contextmanager
def registrar(superlink: str, certificate: bytes) -> Iterator[Callable[[bytes], int]]:
    """A function that admits a node to a SuperLink by its public key, and gives the node's id."""
    from flwr.proto.control_pb2 import RegisterNodeRequest
    from flwr.supercore.control import ControlHttpClient

    with ControlHttpClient.from_server_address(superlink, False, certificate, []) as control:
        yield lambda key: control.RegisterNode(RegisterNodeRequest(public_key=key)).node_id


def submit_run(superlink: str, certificate: bytes, bundle: Path) -> None:
    """What `flwr run` does, without the seconds that the command takes to start."""
    from flwr.cli.build import build_fab_from_disk
    from flwr.proto.control_pb2 import StartRunRequest
    from flwr.proto.fab_pb2 import Fab
    from flwr.supercore.control import ControlHttpClient

    content = build_fab_from_disk(bundle)
    with ControlHttpClient.from_server_address(superlink, False, certificate, []) as control:
        control.StartRun(StartRunRequest(fab=Fab(hash_str=sha256(content).hexdigest(), content=content)))


class Executor:
    """Takes tasks from a SuperLink or a SuperNode, in the place of Flower's SuperExec.

    SuperExec would run whatever bundle comes with a task. Here the bundle is never opened: the task goes to
    the installed app, in a process that stays up.
    """

    def __init__(self, scratch: Path, host: str, port: int, certificate: bytes | None = None) -> None:
        from flwr.supercore.interceptors import SuperExecAuthHttpInterceptor

        _retry_soon()
        secret = secrets.token_bytes(32)
        save(scratch / "executor.key", secret)
        self.address, self._certificate = f"{host}:{port}", certificate
        # For the SuperLink or the SuperNode. The secret keeps the machine's other users from its tasks.
        self.options: list[object] = ["--isolation", "process", "--host", host, "--port", port]
        self.options += ["--superexec-auth-secret-file", scratch / "executor.key"]
        protected = {"/flwr.proto.Runtime/AcquireTask"}
        self._queue = self._client(
            [SuperExecAuthHttpInterceptor(master_secret=secret, protected_methods=protected)]
        )

    def answer_next(self, answer: Callable[[Message], Message]) -> None:
        """On a SuperNode: reply to the message that is waiting, if there is one."""
        from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message

        try:
            token = self._acquire(TaskType.CLIENT_APP)
        except httpx.TransportError:  # the SuperNode is starting or stopping
            return
        if token:
            with self._working(token) as client:
                message, context, _run, _bundle = pull_task_input(client)
                push_message(client, answer(message), context)

    @contextmanager
    def grid(self) -> Iterator[Grid]:
        """On a SuperLink: the grid of the run that was just submitted."""
        from flwr.common.serde import run_from_proto
        from flwr.proto.runtime_pb2 import PullTaskInputRequest
        from flwr.superlink.grid import HttpGrid

        token = self._acquire(TaskType.SERVER_APP)
        assert token
        with (
            self._working(token) as client,
            closing(HttpGrid(self.address, root_certificates=self._certificate, token=token)) as grid,
        ):
            grid._retry_invoker.max_tries = GRID_TRIES
            grid.set_run(run_from_proto(client.PullTaskInput(PullTaskInputRequest()).run))
            yield grid

    def close(self) -> None:
        self._queue.close()

    def _acquire(self, kind: str) -> str:
        """The token of a task that is waiting, or nothing."""
        from flwr.proto.runtime_pb2 import AcquireTaskRequest

        return self._queue.AcquireTask(AcquireTaskRequest(supported_task_types=[kind])).token

    @contextmanager
    def _working(self, token: str) -> Iterator["RuntimeHttpClient"]:
        from flwr.proto.runtime_pb2 import PushTaskOutputRequest, SendTaskHeartbeatRequest
        from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor

        client, done = self._client([RuntimeTokenHttpInterceptor(token)]), Event()

        def beat() -> None:
            while not done.wait(HEARTBEAT_SECONDS):
                with suppress(httpx.HTTPError):
                    client.SendTaskHeartbeat(SendTaskHeartbeatRequest())

        heart = Thread(target=beat, daemon=True)
        heart.start()
        try:
            yield client
        finally:
            done.set()
            heart.join()
            with client, suppress(httpx.HTTPError):
                client.PushTaskOutput(PushTaskOutputRequest(sub_status="completed"))

    def _client(self, identity: Sequence[Any]) -> "RuntimeHttpClient":
        from flwr.supercore.runtime import RuntimeHttpClient

        insecure = self._certificate is None
        return RuntimeHttpClient.from_server_address(self.address, insecure, self._certificate, identity)
