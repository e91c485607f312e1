"""Taking tasks from a SuperLink or a SuperNode, in the place of Flower's SuperExec.

SuperExec would run whatever bundle comes with a task. Here the bundle is never opened: the task goes to
the installed app, in a process that stays up.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

import httpx
from flwr.proto.runtime_pb2 import AcquireTaskRequest, PushTaskOutputRequest, SendTaskHeartbeatRequest
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient

from ppcf_fed.deployment.keys import LOOPBACK
from ppcf_fed.deployment.processes import free_port
from ppcf_fed.federation.storage import save

HEARTBEAT_SECONDS = 10


class Executor:
    def __init__(self, scratch: Path, certificate: bytes | None = None) -> None:
        port, secret = free_port(), secrets.token_bytes(32)
        save(scratch / "executor.key", secret)
        self.address, self._certificate = f"{LOOPBACK}:{port}", certificate
        # For the SuperLink or the SuperNode. The secret keeps the machine's other users from its tasks.
        self.options: list[object] = ["--isolation", "process", "--host", LOOPBACK, "--port", port]
        self.options += ["--superexec-auth-secret-file", scratch / "executor.key"]
        self._queue = self._client(
            SuperExecAuthHttpInterceptor(
                master_secret=secret, protected_methods={"/flwr.proto.Runtime/AcquireTask"}
            )
        )

    def acquire(self, kind: str) -> str | None:
        """The token of a task that is waiting."""
        return self._queue.AcquireTask(AcquireTaskRequest(supported_task_types=[kind])).token or None

    @contextmanager
    def working(self, token: str) -> Iterator[RuntimeHttpClient]:
        client, done = self._client(RuntimeTokenHttpInterceptor(token)), Event()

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

    def close(self) -> None:
        self._queue.close()

    def _client(
        self, identity: SuperExecAuthHttpInterceptor | RuntimeTokenHttpInterceptor
    ) -> RuntimeHttpClient:
        insecure = self._certificate is None
        return RuntimeHttpClient.from_server_address(self.address, insecure, self._certificate, [identity])
