"""Folders and files that version 0.1.0 wrote open whole. The expected values are those that it printed."""

import json
import shutil
from pathlib import Path

import pytest

from ppcf_fed.deployment import coordinator, hospital, journal
from ppcf_fed.errors import InputError
from ppcf_fed.federation.messages import VERSION, Enrolled, Summand
from ppcf_fed.frozen import unpack
from ppcf_fed.serving.keys import DeniedError, Keys
from tests.deployment.consortia import Folders, edit
from tests.support import files

FINGERPRINT = "4df8 84e2 c256 b6b5 59bb 7537 fa59 8f29 ddd7 a746"
SPENT = "north has spent ε = 1.02 of its lifetime 3"
CLINIC, REVOKED = (
    "ppcf_dJW6-5HxFFygNFIlmBrqPRER7SDSsKRaXJiEYCXdZIw",
    "ppcf_mxlpvKt3i9lM_RDABd27M26ctji3jPgVRX7qWvOmmoo",
)


@pytest.fixture
def root(tmp_path):
    """A copy, in which the hospitals have approved the installed version."""
    root = shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "stored")
    for name in ("north", "south"):
        edit(root / name / "hospital.yaml", version=VERSION)
    return root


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


def test_an_earlier_versions_unfinished_run_is_kept_until_it_is_given_up(root, ppcf, monkeypatch):
    monkeypatch.setattr(journal, "VERSION", "9.0")
    folders = Folders(root, root / "centre", {name: root / name for name in ("north", "south")})
    before = files(root / "centre/unfinished")
    with pytest.raises(InputError, match=r"unfinished run of ppcf-fed 0\.1\.0.*--afresh"):
        folders.run()
    assert files(root / "centre/unfinished") == before
    assert not folders.received
    folders.run(afresh=True)
    assert [run.requests for run in hospital.read_ledger(root / "north").runs][:2] == [13, 1]
    assert "spent ε = 1.4" in ppcf("hospital", "ledger", root / "north")[1]  # two runs at 1


def test_a_journal_keeps_its_replies(root, monkeypatch):
    version, *terms = json.loads((root / "centre/unfinished/terms.json").read_text())
    monkeypatch.setattr(journal, "VERSION", version)
    kept = journal.Journal(root / "centre", terms, afresh=False)
    assert kept.run.startswith("0191162a")
    assert [unpack(Enrolled, *reply).name for reply in kept.replies(0).values()] == ["north", "south"]
    assert unpack(Summand, *kept.replies(1)["north"]).vector.shape == (1,)


def test_a_file_of_api_keys_keeps_its_keys_and_their_spending(root):
    keys = Keys(root / "keys.db")
    assert keys.listed() == [("clinic", 60, 100, 7, 0), ("gone", 5, 10, 0, 1)]
    assert keys.identify(CLINIC) == "clinic"
    with pytest.raises(DeniedError):
        keys.identify(REVOKED)
