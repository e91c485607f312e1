import json
import logging
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import combinations

import httpx
import jsonschema
import pandas as pd
import pytest

from ppcf_fed import InputError
from ppcf_fed.release.writing import write_release
from ppcf_fed.serving import app, contract
from ppcf_fed.serving import keys as key_store
from ppcf_fed.serving.consultations import FOLLOW_UPS, Turn
from ppcf_fed.serving.hosting import served
from ppcf_fed.serving.keys import DeniedError, Keys
from ppcf_fed.simulation.scenario import BUNDLED
from tests.explain.handmade import PATIENT, doubting, provider

CURVES = {"bmi": lambda bmi: (bmi - 29.96) / 5, "hdl": lambda hdl: (40 - hdl) / 20}


def client(url, key=None):
    return httpx.Client(
        base_url=url, trust_env=False, timeout=60, headers={"Authorization": f"Bearer {key}"} if key else {}
    )


@pytest.fixture(scope="module")
def http():
    with served(provider(CURVES, policy={"max_k": 10})) as url, client(url) as session:
        yield session


def test_clients_at_once_each_get_what_python_gives(quickstart):
    patients = pd.read_csv(BUNDLED / "nhanes/test.csv").head(120)
    expected = [e.as_dict() | {"row": e.row % 3} for e in quickstart.explanations(patients, 3, fixed=["hdl"])]
    records = json.loads(patients.to_json(orient="records"))
    with served(quickstart) as url, client(url) as session, ThreadPoolExecutor(20) as pool:
        bodies = [{"patients": records[i : i + 3], "k": 3, "fixed": ["hdl"]} for i in range(0, 120, 3)]
        replies = list(pool.map(lambda body: session.post("/explain", json=body).json(), bodies))
        predicted = session.post("/predict", json={"patients": records}).json()
    assert [result for reply in replies for result in reply["results"]] == expected
    assert predicted["results"] == quickstart.predict(patients).to_dict("records")
    assert predicted["release"] == quickstart.id


@pytest.mark.parametrize(
    ("body", "status", "why"),
    [
        (b"{", 422, "not JSON"),
        (b"\xff", 422, "not JSON"),
        (b"[" * 100_000, 422, "not JSON"),
        (b'{"patients": [{"bmi": NaN}]}', 422, "not JSON"),
        (b"[]", 422, "must be an object"),
        (b" " * 8_000_001, 413, "8,000,000 bytes"),
        ({}, 422, "patients"),
        ({"patients": [PATIENT] * 1001}, 422, "at most 1000"),
        ({"patients": [PATIENT | {"bmi": 500}]}, 422, "row 0, column 'bmi'"),
        ({"patients": [PATIENT | {"bmi": 10**400}]}, 422, "bmi"),
        ({"patients": [PATIENT | {"bmi": [1]}]}, 422, "patients.0.bmi: should be a number, a text"),
        (dict.fromkeys(map(str, range(2000)), 0), 422, "over 1,000 faults"),
        ({"patients": [PATIENT | {"smoking": "curent"}]}, 422, "Did you mean 'current'"),
        ({"patients": [{"hld" if key == "hdl" else key: v for key, v in PATIENT.items()}]}, 422, "Rename"),
        ({"patients": [PATIENT], "k": 11}, 422, "at most 10"),
        ({"patients": [PATIENT], "k": True}, 422, "k: "),
        ({"patients": [PATIENT], "method": "dice"}, 422, "unknown key"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_why(http, body, status, why):
    reply = http.post("/explain", content=body if isinstance(body, bytes) else json.dumps(body))
    assert (reply.status_code, why in reply.json()["detail"]) == (status, True), reply.text


def test_a_body_of_unstated_length_is_cut_off_too(http):
    assert http.post("/explain", content=(b" " * 1_000_000 for _ in range(9))).status_code == 413


def test_a_body_that_stalls_is_given_up(http, monkeypatch):
    monkeypatch.setattr(contract, "MAX_SECONDS_TO_ARRIVE", 0.05)
    with socket.create_connection((http.base_url.host, http.base_url.port), timeout=60) as connection:
        connection.sendall(b"POST /explain HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")


def test_long_batches_take_turns_with_others_and_stop_when_their_clients_leave(monkeypatch):
    monkeypatch.setattr(app, "TURN_SECONDS", 0)
    model, started, stopped = provider(CURVES), threading.Semaphore(0), threading.Semaphore(0)
    answers, finished = model.answers, threading.Event()

    def endless(rows, request):
        first = next(answers(rows, request))
        started.release()
        try:
            while not finished.wait(0.001):
                yield first
        finally:
            stopped.release()

    model.answers = endless
    body = json.dumps({"patients": [PATIENT] * 50})
    head = f"POST /explain HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    with served(model) as url, client(url) as session, ExitStack() as clients:
        address = session.base_url.host, session.base_url.port
        try:
            for _ in range(app.AT_ONCE):
                clients.enter_context(socket.create_connection(address)).sendall((head + body).encode())
                assert started.acquire(timeout=60)
            assert session.post("/predict", content=body).status_code == 200
            clients.close()
            assert all(stopped.acquire(timeout=60) for _ in range(app.AT_ONCE))
        finally:
            finished.set()


def test_a_monitor_may_ask_with_head(http):
    assert [http.head(path).status_code for path in ("/", "/health", "/other")] == [200, 200, 404]


def test_without_keys_only_this_machines_names_are_answered(http):
    assert http.post("/predict", json={"patients": []}, headers={"Host": "clinic.example"}).status_code == 403
    assert http.post("/predict", json={"patients": []}).json()["results"] == []


@pytest.mark.parametrize("hide_risk", [False, True])
def test_replies_fit_their_description_and_a_hidden_risk_leaves_no_figure(hide_risk):
    model = doubting(provider(CURVES, policy={"hide_risk": hide_risk}), lambda _: 0.3)
    question = {"patients": [PATIENT, PATIENT | {"hdl": None}], "words": True, "confidence": 0.9}
    with served(model) as url, client(url) as session:
        api, explained = session.get("/openapi.json").json(), session.post("/explain", json=question)
        predicted = session.post("/predict", json={"patients": [PATIENT]})
    asked = api["paths"]["/explain"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    jsonschema.validate(question, asked)
    for kind in api["components"]["schemas"].values():  # so that a key that is not described fails
        kind["additionalProperties"] = False
    for name, reply in (("Explanations", explained), ("Predictions", predicted)):
        jsonschema.validate(reply.json(), api | {"$ref": f"#/components/schemas/{name}"})
    figures = re.findall(
        r'"(?:risk|confidence|effect|threshold|close_call)":(?!null)|%|points',
        explained.text + predicted.text,
    )
    assert bool(figures) != hide_risk, figures


def test_no_value_is_logged_even_by_a_crash(caplog):
    def crash(rows, _):
        raise RuntimeError(rows.tolist())

    model = provider(CURVES)
    model.answers = crash
    caplog.set_level(logging.DEBUG, logger="uvicorn")
    with served(model) as url, client(url) as session:
        reply = session.post("/explain", params={"bmi": 43.21}, json={"patients": [PATIENT | {"bmi": 43.21}]})
    assert reply.status_code == 500
    assert "RuntimeError" in caplog.text
    assert "43.21" not in caplog.text + reply.text


def test_a_keys_budget_survives_a_restart_and_only_answers_spend_it(tmp_path):
    key = Keys(tmp_path / "keys.db", create=True).add("clinic", rate=100, budget=5)

    def statuses(key, *bodies):
        with served(provider(CURVES), Keys(tmp_path / "keys.db")) as url, client(url, key) as session:
            return [session.post(path, json={"patients": patients}).status_code for path, patients in bodies]

    assert statuses(None, ("/predict", [PATIENT])) == statuses("guess", ("/explain", [PATIENT])) == [401]
    assert statuses(key, ("/explain", [PATIENT] * 2), ("/explain", [{}]), ("/predict", [PATIENT])) == [
        200,
        422,
        200,
    ]
    assert statuses(key, *[("/explain", [PATIENT] * n) for n in (3, 2, 1)]) == [403, 200, 403]
    assert not any(key.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_a_consultation_pays_once_for_a_few_follow_ups_and_for_nothing_else(tmp_path):
    keys = Keys(tmp_path / "keys.db", create=True)
    key, other = (keys.add(name, rate=100, budget=100) for name in ("clinic", "other"))
    with served(provider(CURVES), keys) as url, client(url) as session:

        def cost(key=key, **more):
            before = sum(spent for *_, spent, _ in keys.listed())
            body = {"patients": [PATIENT], "consultation": "a secret of the client's"} | more
            session.post("/explain", json=body, headers={"Authorization": f"Bearer {key}"}).raise_for_status()
            return sum(spent for *_, spent, _ in keys.listed()) - before

        choices = [list(names) for size in (1, 2) for names in combinations(PATIENT, size)]
        assert [cost(), *(cost(fixed=names) for names in choices[:FOLLOW_UPS])] == [1] + [0] * FOLLOW_UPS
        assert (cost(), cost(fixed=choices[0] * 2)) == (0, 0)  # asked before
        assert (cost(fixed=choices[FOLLOW_UPS]), cost()) == (1, 0)
        for more in (
            {"patients": [PATIENT | {"bmi": 37.1}]},
            {"consultation": "another client's secret"},
            {"key": other},
        ):
            assert cost(**more) == 1, more
        for more in ({"consultation": None}, {"k": 5}, {"confidence": 0}, {"ranges": {"bmi": [20, 25]}}):
            assert (cost(**more), cost(**more)) == (1, 1), more
        assert cost(patients=[PATIENT] * 2) == 2


def test_a_follow_up_counts_against_the_rate(tmp_path):
    keys, turn = Keys(tmp_path / "keys.db", create=True), Turn(b"patient", b"fixed")
    keys.add("clinic", rate=1, budget=1)
    keys.charge("clinic", 1, turn)
    with pytest.raises(DeniedError, match="a minute"):
        keys.charge("clinic", 1, turn)


def test_a_keys_rate_survives_a_restart_and_recovers(tmp_path, monkeypatch):
    def charge(patients, at):
        monkeypatch.setattr(key_store.time, "time", lambda: at)
        Keys(tmp_path / "keys.db").charge("clinic", patients)

    Keys(tmp_path / "keys.db", create=True).add("clinic", rate=60, budget=1000)
    charge(60, at=1000)
    with pytest.raises(DeniedError, match="again in 5 s") as denial:
        charge(10, at=1005)
    assert (denial.value.status, denial.value.headers) == (429, {"Retry-After": "5"})
    charge(10, at=1010)


def test_requests_at_once_cannot_overspend(tmp_path):
    Keys(tmp_path / "keys.db", create=True).add("clinic", rate=1000, budget=25)
    stores = [Keys(tmp_path / "keys.db") for _ in range(2)]
    with ThreadPoolExecutor(8) as pool:
        charges = [pool.submit(stores[turn % 2].charge, "clinic", 1) for turn in range(60)]
    assert sum(charge.exception() is None for charge in charges) == 25


def test_another_file_is_not_taken_for_keys_or_changed(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, " * 20)
    sqlite3.connect(tmp_path / "other.db").execute("CREATE TABLE keys (name)").connection.close()
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(InputError, match="file of keys"):
            Keys(path, create=True)
        assert path.read_bytes() == before


@pytest.fixture
def private_release(quickstart, tmp_path):
    release = quickstart.release
    manifest = release.manifest.model_copy(update={"private": True})
    write_release(tmp_path / "release", replace(release, manifest=manifest))
    return tmp_path / "release"


def test_the_command_refuses_what_is_unsafe(ppcf, quickstart, private_release):
    code, _, message = ppcf("serve", quickstart.folder)
    assert (code, "not private" in message) == (2, True)
    code, _, message = ppcf("serve", private_release, "--host", "0.0.0.0")
    assert (code, "need API keys" in message) == (2, True)


def test_the_command_names_a_setting_that_cannot_work(ppcf, private_release, tmp_path):
    code, _, message = ppcf("serve", private_release, "--port", 0, "--margin", 0.9)
    assert (code, "margin: no risk" in message) == (2, True)
    code, _, message = ppcf("keys", "add", tmp_path / "absent/keys.db", "clinic")
    assert (code, "file of keys" in message) == (2, True)


def test_the_command_passes_schemathesis_and_honours_a_revocation(ppcf, private_release, tmp_path):
    keys = tmp_path / "keys.db"
    key = ppcf("keys", "add", keys, "=clinic", "--rate", 10**6)[1].strip()
    command = [sys.executable, "-m", "ppcf_fed", "serve", private_release, "--port", "0", "--keys", keys]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stderr.readline().split()[2]
            # The provider forgives more spellings, and checks more, than a description can say.
            fuzzed = subprocess.run(
                [
                    *(sys.executable, "-m", "schemathesis.cli", "run", f"{url}openapi.json", "--seed=0"),
                    *("--max-examples=25", "--phases=fuzzing", "--header", f"Authorization: Bearer {key}"),
                    "--exclude-checks=negative_data_rejection,positive_data_acceptance",
                ],
                cwd=tmp_path,
                capture_output=True,
                text=True,
            )
            assert fuzzed.returncode == 0, fuzzed.stdout + fuzzed.stderr
            assert ppcf("keys", "revoke", keys, "=clinic")[0] == 0
            with client(url, key) as session:
                assert session.post("/predict", json={"patients": []}).status_code == 401
                assert session.get("/health").json()["status"] == "ok"
        finally:
            server.send_signal(signal.SIGTERM)
        assert ("Traceback" in server.stderr.read(), server.wait()) == (False, 0)
    assert ppcf("keys", "list", keys)[1].splitlines()[1].startswith("'=clinic,1000000,10000,")
