"""Flower grids that call a real `ClientApp` with no SuperLink in between."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid

from ppcf_fed.federation.runtimes.flower import FlowerRun
from ppcf_fed.federation.transport import size_of


@dataclass
class Traffic:
    """What a run sent and lost."""

    exchanges: int = 0
    bytes_to_hospitals: int = 0
    bytes_from_hospitals: int = 0
    hospitals_lost: int = 0


def _bytes(messages: list[Message]) -> int:
    return sum(size_of(m.content) for m in messages if m.has_content())


Deliver = Callable[[list[Message]], list[Message]]


class Nodes:
    """Hospitals in one process. As on a SuperNode, all that each keeps between messages is its context."""

    def __init__(self, app: ClientApp, contexts: Sequence[Context]) -> None:
        self.contexts = {context.node_id: context for context in contexts}
        self._app = app

    def deliver(self, messages: list[Message]) -> list[Message]:
        """Each hospital's reply to its message."""
        return [self._app(message, self.contexts[message.metadata.dst_node_id]) for message in messages]


class DirectGrid(Grid):
    """`losses` gives the exchange at which a node is lost. It has paid by then, but its reply never comes."""

    def __init__(
        self, nodes: Iterable[int], deliver: Deliver, losses: Mapping[int, int] | None = None
    ) -> None:
        self.traffic = Traffic()
        self._nodes, self._deliver, self._losses = list(nodes), deliver, losses or {}
        self._run = FlowerRun.create_empty(0)

    @property
    def run(self) -> FlowerRun:
        return self._run

    def set_run(self, run: FlowerRun) -> None:
        self._run = run

    def get_node_ids(self) -> list[int]:
        return self._nodes

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        sent = list(messages)
        self.traffic.exchanges += 1
        lost = {node for node, exchange in self._losses.items() if exchange <= self.traffic.exchanges}
        replies = [reply for reply in self._deliver(sent) if reply.metadata.src_node_id not in lost]
        self.traffic.hospitals_lost = len(lost)
        self.traffic.bytes_to_hospitals += _bytes(sent)
        self.traffic.bytes_from_hospitals += _bytes(replies)
        return replies

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        raise NotImplementedError("this grid is synchronous: use send_and_receive")

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        raise NotImplementedError("this grid is synchronous: use send_and_receive")

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        raise NotImplementedError("Flower has deprecated this: use flower.address")
