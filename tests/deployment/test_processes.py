"""A real SuperLink and real SuperNodes, on loopback."""

import json
import signal
import ssl
import sys

import httpx
import pytest

import ppcf_fed
from ppcf_fed.deployment import coordinator, superlink
from ppcf_fed.federation.messages import Enrol, Enrolled, RoundRequest
from ppcf_fed.frozen import pack, unpack
from ppcf_fed.privacy.ledger import Limit
from tests.deployment.consortia import AGREED, MARKER, ROWS, edit
from tests.exports import SCHEMA, six_exports
from tests.processes import BIN, LOOPBACK, addresses_in, can_trace, family, run_command, traced, wait_until
from tests.support import files, scenario_for

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs /proc"),
    pytest.mark.xdist_group("superlink"),
]


@pytest.fixture
def short(table):
    synthesizer = {"rows": 4000, "discriminators": "wide"}
    return scenario_for(table, privacy={"noise_seed": 5}, hospitals={"count": 2}, synthesizer=synthesizer)


def test_a_rehearsal_of_unlike_exports_gives_the_clean_release_on_loopback_alone(
    short, tmp_path, monkeypatch
):
    clean, exports = six_exports(tmp_path, rows=2000)
    short |= {"data": {"schema": SCHEMA}, "hospitals": {"files": list(clean.values())[:2]}}
    own = {"files": [entry | {"file": str(entry["file"])} for entry in exports.values()][:2]}
    for switch in ("FLWR_TELEMETRY_ENABLED", "FLWR_DISABLE_UPDATE_CHECK"):
        monkeypatch.delenv(switch)
    command, tracing = run_command(tmp_path, short | {"hospitals": own, "runtime": "flower"}), can_trace()
    with family([*traced(tmp_path / "trace"), *command] if tracing else command) as run:
        assert run.process.wait(400) == 0
        assert not run.alive()
    assert not tracing or {"127.0.0.1"} <= addresses_in(tmp_path / "trace") <= LOOPBACK
    local, ours = ppcf_fed.run(short, tmp_path / "local"), files(tmp_path / "out/release")
    for name in ("model.safetensors", "synthetic.csv", "manifest.json"):
        assert ours[name] == (local.folder / "release" / name).read_bytes()
    auc = json.loads(ours["evaluation.json"])["auc"]
    assert auc["value"] == pytest.approx(local.metrics["classifier"]["auc"], abs=4 * auc["noise"])


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_rehearsal_leaves_no_process(short, tmp_path, how):
    (scratch := tmp_path / "scratch").mkdir()
    with family(run_command(tmp_path, short | {"runtime": "flower"}), TMPDIR=str(scratch)) as run:
        wait_until(lambda: len(list(scratch.glob("*/*/super*.log"))) == 3)
        run.process.send_signal(how)
        assert run.process.wait() != 0
        wait_until(lambda: not run.alive(), 60)
    assert how == signal.SIGKILL or not list(scratch.glob("ppcf*"))


def test_only_the_roster_connects_only_to_its_coordinator_and_runs_none_of_its_code(consortium, monkeypatch):
    root, planted = consortium.root, consortium.root / "planted"
    # South pins another certificate, and east is struck off the coordinator's roster.
    coordinator.create(root / "other", consortium.address, AGREED)
    edit(root / "south/consortium.yaml", certificate=coordinator.read_consortium(root / "other").certificate)
    public = consortium.public.model_copy(update={"hospitals": consortium.public.hospitals[:2]})
    start_run = superlink.flwr_run

    def with_code_of_its_own(scratch, address):
        (scratch / "app/clients").mkdir(parents=True)
        (scratch / "app/clients/__init__.py").touch()
        (scratch / "app/clients/app.py").write_text(f"app = open({str(planted)!r}, 'w')")
        start_run(scratch, address)

    def start(name):
        return family(["sh", "-c", 'exec "$0" hospital start "$1" 2>"$1/log"', BIN / "ppcf", root / name])

    def log(name):
        return (root / name / "log").read_text()

    monkeypatch.setattr(superlink, "flwr_run", with_code_of_its_own)
    terms = pack(
        RoundRequest(run="r", round=0, task=Enrol(table_schema=AGREED, limit=Limit(epsilon=1, delta=1e-6)))
    )
    with (
        superlink.superlink(
            lambda _, waited: waited < 240, None, consortium.centre, public, lambda *_: 0
        ) as ask,
        start("north") as north,
        start("south") as south,
        start("east"),
    ):
        assert unpack(Enrolled, *dict(ask({"north": terms}, 0))["north"]).name == "north"
        assert south.process.wait(240) == 1
        assert "certificate that this hospital pinned" in log("south")
        wait_until(lambda: "does not admit" in log("east"))
        trusted = ssl.create_default_context(cadata=public.certificate_pem.decode())
        trusted.verify_flags = ssl.VERIFY_DEFAULT
        with httpx.Client(
            base_url=f"https://{consortium.address}", verify=trusted, trust_env=False
        ) as client:
            for path in ("control/register-node", "control/start-run", "fleet/%2e%2e/control/list-nodes"):
                assert client.post(f"/v1/{path}").status_code == 404
            protobuf = {"content-type": "application/protobuf"}
            assert client.post("/v1/fleet/pull-messages", headers=protobuf).status_code == 401
        north.process.terminate()
        assert north.process.wait(60) == 0
        assert "round 0: enrolment" in log("north")
    assert not planted.exists()
    assert [len(consortium.ledger(name).runs) for name in ROWS] == [1, 0, 0]
    assert MARKER not in (consortium.centre / "superlink.log").read_text()
