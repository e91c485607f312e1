"""A coordinator's folder, and one run from it."""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from functools import cache, lru_cache, partial
from pathlib import Path
from tempfile import TemporaryFile

from flwr.app import Context, Message, RecordDict, UserConfig

from ppcf_fed.data.schema import Schema
from ppcf_fed.deployment import folders, keys
from ppcf_fed.deployment.consortium import CONSORTIUM, Address, Card, Consortium, host_and_port
from ppcf_fed.deployment.journal import Allowance, Ask, Journal
from ppcf_fed.deployment.study import STUDY, TEMPLATE
from ppcf_fed.errors import InputError, TrainingError, suggest
from ppcf_fed.federation.messages import Enrol, Enrolled, RoundRequest
from ppcf_fed.federation.pacing import allowed_seconds
from ppcf_fed.federation.runtimes.local import DirectGrid, Traffic
from ppcf_fed.federation.storage import save, sync
from ppcf_fed.federation.transport import FIRST_NODE, RUN_ID, SERVER_NODE, Packed, from_content, to_content
from ppcf_fed.frozen import Frozen, unpack
from ppcf_fed.privacy.trust import Unit
from ppcf_fed.release.evaluation import Evaluation
from ppcf_fed.release.model import EVALUATION
from ppcf_fed.release.opening import open_release
from ppcf_fed.release.summary import headline
from ppcf_fed.settings import Study

HEADING = "The consortium's address, keys and columns, all public. Send this file to every hospital."
RESUMABLE = "The replies so far are kept. The same command goes on from here, and spends nothing twice."

Connect = Callable[[Path, Consortium, Allowance], AbstractContextManager[Ask]]

_log = logging.getLogger(__name__)


class _Where(Frozen):
    address: Address


def create(folder: Path, address: str, schema: Schema) -> None:
    """Make the folder, with a new certificate, an empty roster and a default study."""
    folders.from_options(_Where, "ppcf coordinator init", address=address)
    key, certificate = keys.new_certificate(host_and_port(address)[0])
    consortium = Consortium(
        format_version=1, address=address, certificate=certificate, hospitals=(), table_schema=schema
    )
    files = {keys.TLS_KEY: key, CONSORTIUM: folders.as_yaml(consortium, HEADING), STUDY: TEMPLATE.encode()}
    folders.create(folder, files)


def add(folder: Path, cards: list[Path]) -> Consortium:
    """Put these hospitals on the roster. One that is there already stays as it is."""
    consortium = read_consortium(folder)
    for card in cards:
        if (member := folders.read(Card, card).hospital) not in consortium.hospitals:
            fields = consortium.model_dump(exclude_unset=True) | {
                "hospitals": (*consortium.hospitals, member)
            }
            consortium = folders.from_options(Consortium, str(card), **fields)
    save(folder / CONSORTIUM, folders.as_yaml(consortium, HEADING))
    return consortium


def read_consortium(folder: Path) -> Consortium:
    """The coordinator's own copy."""
    if not (folder / keys.TLS_KEY).is_file():
        raise InputError(
            f"{folder}: holds no {keys.TLS_KEY}. Name the folder that `ppcf coordinator init` made."
        )
    return folders.read(Consortium, folder / CONSORTIUM)


def coordinate(
    folder: Path,
    release: Path,
    connect: Connect,
    *,
    without: Collection[str] = (),
    afresh: bool = False,
    losses: Mapping[int, int] | None = None,
    unit: Unit = "patient",
) -> Traffic:
    """Run the study, or finish the one that was cut short.

    A rehearsal stages `losses`, and knows the `unit` that its made-up ids stand for.
    """
    consortium, study = read_consortium(folder), folders.read(Study, folder / STUDY)
    names = _taking_part(folder, consortium, study, without)
    _require_free(release)
    try:
        training = study.training_for(consortium.table_schema, len(names), unit).model_dump_json()
    except ValueError as error:
        raise InputError(f"{folder / STUDY}: {error}.") from None
    with folders.locked(folder):
        journal = Journal(folder, [names, training, study.noise_seed], afresh=afresh)
        if journal.resumed:
            _log.info("Resuming the unfinished run. The replies that it has cost nothing again.")
        with connect(folder, consortium, _allowance(journal)) as ask:
            # These are slow to import, so any fault in the input is reported first.
            from ppcf_server.app import app
            from ppcf_server.federation import Deployment

            deployment = Deployment(run=journal.run, noise_seed=study.noise_seed).model_dump_json()
            config: UserConfig = {"training": training, "release": str(release), "deployment": deployment}
            nodes = dict(enumerate(names, FIRST_NODE))  # Flower's own ids change with each SuperLink
            grid = DirectGrid(nodes, partial(_deliver, nodes, journal, ask), losses)
            try:
                app(grid, Context(RUN_ID, SERVER_NODE, {}, RecordDict(), config))
            except TrainingError as error:
                state = RESUMABLE if journal.has_spent else "Nothing was spent."
                raise TrainingError(f"{error}\n{state}") from error
        for path in (*release.iterdir(), release, release.parent):
            sync(path)
        journal.discard()
    return grid.traffic


def outcome(release: Path) -> str:
    """What `ppcf coordinator run` prints when it is done."""
    opened = open_release(release)
    evaluation = opened.records.get(EVALUATION)  # a release with no target has no model to evaluate
    return "\n".join(
        [
            *headline(opened.manifest),
            *([str(Evaluation.model_validate_json(evaluation))] if evaluation else []),
            f"Release              {release}",
        ]
    )


def _taking_part(folder: Path, consortium: Consortium, study: Study, without: Collection[str]) -> list[str]:
    for name in without:
        if name not in consortium.names:
            raise InputError(f"--without: there is no hospital {name!r}. {suggest(name, consortium.names)}")
    names = [name for name in consortium.names if name not in without]
    if not names:
        raise InputError(f"{folder}: no hospital takes part. Add their cards with `ppcf coordinator add`.")
    if study.privacy.trust in ("central", "alone") and len(names) > 1:
        raise InputError(
            f"{folder / STUDY}: privacy.trust: `{study.privacy.trust}` is a baseline for simulations. "
            "Write `secure` or `local`."
        )
    return names


def _require_free(release: Path) -> None:
    if release.exists():
        raise InputError(f"{release}: exists already. Give --out a new folder.")
    try:
        release.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=release.parent).close()
    except OSError as error:
        raise InputError(
            f"{release.parent}: cannot write here ({error.strerror}). Use another folder."
        ) from None


def _allowance(journal: Journal) -> Allowance:
    """Each hospital's own reckoning of when it replies, from the size class that it gave at enrolment."""
    enrolments = cache(partial(journal.replies, 0))
    read = lru_cache(maxsize=1)(
        lambda packed: unpack(RoundRequest, *packed).task
    )  # most hospitals get the same

    def seconds(name: str, request: Packed) -> float:
        if isinstance(task := read(request), Enrol):
            return 0.0
        return allowed_seconds(task, unpack(Enrolled, *enrolments()[name]).size_class)

    return seconds


def _deliver(nodes: Mapping[int, str], journal: Journal, ask: Ask, messages: list[Message]) -> list[Message]:
    sent = {nodes[message.metadata.dst_node_id]: message for message in messages}
    replies = journal.exchange({name: from_content(m.content) for name, m in sent.items()}, ask)
    if absent := ", ".join(name for name in sent if name not in replies):
        if not journal.has_spent:
            raise TrainingError(f"No reply from {absent}. Wait for them, or leave them out with --without.")
        _log.warning("No reply from %s. The run goes on without them if it can.", absent)
    return [Message(to_content(replies[name]), reply_to=sent[name]) for name in sent if name in replies]
