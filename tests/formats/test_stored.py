"""Folders and files that version 0.1.0 wrote open whole. The expected values are those that it printed."""

import json
import shutil
from pathlib import Path

import pytest

from ppcf_fed.deployment import coordinator, hospital
from ppcf_fed.deployment.journal import Journal
from ppcf_fed.federation.messages import Enrolled, Summand
from ppcf_fed.frozen import unpack
from ppcf_fed.serving.keys import DeniedError, Keys
from tests.deployment.consortia import Folders

FINGERPRINT = "4df8 84e2 c256 b6b5 59bb 7537 fa59 8f29 ddd7 a746"
SPENT = "north has spent ε = 1.02 of its lifetime 3"
CLINIC, REVOKED = (
    "ppcf_dJW6-5HxFFygNFIlmBrqPRER7SDSsKRaXJiEYCXdZIw",
    "ppcf_mxlpvKt3i9lM_RDABd27M26ctji3jPgVRX7qWvOmmoo",
)


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "stored")


def test_a_consortium_keeps_its_fingerprint(root):
    assert hospital.read_pinned(root / "north").fingerprint == FINGERPRINT
    assert coordinator.add(root / "centre", [root / "north/card.yaml"]).fingerprint == FINGERPRINT
    assert hospital.join(root / "north", root / "centre/consortium.yaml").fingerprint == FINGERPRINT


def test_a_hospitals_ledger_keeps_its_spending_also_after_joining_again(root, ppcf):
    before = ppcf("hospital", "ledger", root / "north")[1]
    assert before.count("2027-01-02") == 16
    assert "9.82%" in before
    assert SPENT in before
    assert "up to ε = 2.791" in before
    hospital.join(root / "north", root / "centre/consortium.yaml")
    assert ppcf("hospital", "ledger", root / "north")[1] == before


def test_an_unfinished_run_is_finished_from_its_journal(root):
    folders = Folders(root, root / "centre", {name: root / name for name in ("north", "south")})
    asked = []

    def ask(requests, round_):
        asked.extend((round_, name) for name in requests)
        return folders.ask(requests, round_)

    ledger = json.loads((folders.run(ask) / "ledger.json").read_text())
    assert asked[:2] == [(1, "south"), (2, "north")]
    assert [entry["purpose"] for entry in ledger["hospitals"]["north"]].count("row count") == 1


def test_a_journal_keeps_its_replies(root):
    terms = (root / "centre/unfinished/terms.json").read_text()
    journal = Journal(root / "centre", terms, afresh=False)
    assert journal.resumed
    assert journal.run.startswith("0191162a")
    assert [unpack(Enrolled, *reply).name for reply in journal.replies(0).values()] == ["north", "south"]
    assert unpack(Summand, *journal.replies(1)["north"]).vector.shape == (1,)


def test_a_file_of_api_keys_keeps_its_keys_and_their_spending(root):
    keys = Keys(root / "keys.db")
    assert keys.listed() == [("clinic", 60, 100, 7, 0), ("gone", 5, 10, 0, 1)]
    assert keys.identify(CLINIC) == "clinic"
    with pytest.raises(DeniedError):
        keys.identify(REVOKED)
