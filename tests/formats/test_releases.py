"""A stored release keeps opening, whole, and a damaged one never does."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import ppcf_fed
from ppcf_fed.release.spending import Spending

STORED = Path(__file__).parent / "format-1/release"
PATIENT = pd.DataFrame([{"age": 60, "bmi": 33.0, "dose": 0, "smoking": "current"}])


def test_a_release_of_format_1_opens_and_decides_as_it_did(tmp_path):
    release = ppcf_fed.load(STORED)
    assert release.predict(PATIENT).risk[0] == pytest.approx(0.68596694)
    assert release.explain(PATIENT).counterfactuals[0]
    assert release.sample(5000, seed=0).age.mean() == pytest.approx(54.5, abs=2)
    assert sum(Spending.of_release(release.release).shares().values()) == pytest.approx(1, abs=1e-3)
    release.save(tmp_path / "copy")
    assert ppcf_fed.load(tmp_path / "copy").id == release.id


@pytest.fixture(params=["format 1", "today's"])
def folder(request, tmp_path):
    old = request.param == "format 1"
    return shutil.copytree(
        STORED if old else request.getfixturevalue("quickstart").folder / "release", tmp_path / "r"
    )


def test_any_lost_block_of_the_weights_is_refused(folder):
    whole = (folder / "model.safetensors").read_bytes()
    for end in range(len(whole), 4096, -len(whole) // 12):
        (folder / "model.safetensors").write_bytes(whole[: end - 4096] + bytes(4096) + whole[end:])
        with pytest.raises(ppcf_fed.InputError, match="damaged"):
            ppcf_fed.load(folder)


def reorder(manifest):
    manifest["schema"]["columns"]["smoking"]["categories"].reverse()


@pytest.mark.parametrize(
    "edit",
    [lambda m: m.update(threshold=0.4), lambda m: m.update(epsilon=0.1), reorder],
    ids=["threshold", "ε", "order"],
)
def test_an_edited_manifest_is_never_served_under_the_old_id(folder, edit):
    before, manifest = ppcf_fed.load(folder).id, json.loads((folder / "manifest.json").read_text())
    edit(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=2))
    if manifest["format_version"] == 1 and manifest["epsilon"] != 0.1:  # it has no checksums to differ from
        assert ppcf_fed.load(folder).id != before
        return
    with pytest.raises(ppcf_fed.InputError, match="damaged"):
        ppcf_fed.load(folder)


@pytest.mark.parametrize("name", ["SHA256SUMS", "ledger.json", "model.json"])
def test_a_missing_file_is_named(quickstart, tmp_path, ppcf, name):
    folder = shutil.copytree(quickstart.folder / "release", tmp_path / "release")
    (folder / name).unlink()
    code, printed, message = ppcf("sample", folder)
    assert (code, printed, name in message) == (2, "", True)
