"""Runs that are trained for an attack, as the scenario's own was, and then thrown away."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from flwr.app import Context, Message

from ppcf_fed import progress
from ppcf_fed.attacks.view import Exchange, View
from ppcf_fed.federation.grid import Deliver
from ppcf_fed.federation.messages import CriticWeights, Enrol, Request, Sum, Summand
from ppcf_fed.federation.transport import from_content
from ppcf_fed.frozen import unpack
from ppcf_fed.privacy import secure_sum
from ppcf_fed.release.model import Release, open_release
from ppcf_fed.scenario import Scenario
from ppcf_fed.schema import Codes
from ppcf_fed.simulation.parties import Host, federate, in_process

WATCHED = 8  # hospitals whose own messages are kept


def shadow_run(scenario: Scenario, hospitals: dict[str, Codes], host: Host = in_process) -> Release:
    few_rows = scenario.synthesizer.model_copy(update={"rows": 1})
    scenario = scenario.model_copy(update={"runtime": "local", "synthesizer": few_rows})
    with TemporaryDirectory() as scratch, progress.shown(enabled=False):
        federate(scenario, hospitals, Path(scratch, "release"), host)
        return open_release(Path(scratch))


def watched_run(scenario: Scenario, hospitals: dict[str, Codes]) -> tuple[Release, View]:
    """With the server's view, in which even a lost hospital's last reply arrives."""
    view: View = []

    @contextmanager
    def host(contexts: list[Context]) -> Iterator[Deliver]:
        positions = {context.node_id: position for position, context in enumerate(contexts)}
        with in_process(contexts) as deliver:

            def overheard(messages: list[Message]) -> list[Message]:
                replies = deliver(messages)
                view.extend(_exchange(positions, messages, replies))
                return replies

            yield overheard

    return shadow_run(scenario, hospitals, host), view


def _exchange(
    positions: dict[int, int], messages: list[Message], replies: list[Message]
) -> Iterator[Exchange]:
    sent = {positions[message.metadata.dst_node_id]: message.content for message in messages}
    received = {
        positions[reply.metadata.src_node_id]: reply.content for reply in replies if reply.has_content()
    }
    asked = {p: unpack(Request, *from_content(sent[p])).task for p in sorted(received) if p < WATCHED}
    if not (tasks := {position: task for position, task in asked.items() if not isinstance(task, Enrol)}):
        return
    if isinstance(task := next(iter(tasks.values())), Sum):
        vectors = {p: unpack(Summand, *from_content(content)).vector for p, content in received.items()}
        total = None if task.members is None else secure_sum.total(vectors.values())
        yield Exchange(sorted(received), tasks, {p: vectors[p] for p in tasks}, total)
    else:
        weights = {p: unpack(CriticWeights, *from_content(received[p])).weights for p in tasks}
        yield Exchange(sorted(received), tasks, weights, None)
