"""What the adapter assumes of Flower's internals. An upgrade that moves one of them fails here."""

import ast
import inspect
import re
import ssl
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from types import SimpleNamespace

import httpx
import pytest
from flwr.proto.fleet_pb2 import ActivateNodeRequest
from flwr.supercore.error.catalog import API_ERROR_MAP, ApiErrorCode
from flwr.supercore.inflatable.inflatable_utils import pull_objects
from flwr.supercore.protobuf.client import ProtobufClient
from flwr.superlink.grid import HttpGrid
from flwr.supernode import start_client_internal
from flwr.supernode.fleet_http_client import FleetHttpClient

from ppcf_fed.deployment import keys, tethered
from ppcf_fed.federation.runtimes import flower
from ppcf_fed.federation.transport import from_content


def test_every_name_that_the_adapter_imports_is_still_there():
    imports = [
        node for node in ast.walk(ast.parse(inspect.getsource(flower))) if type(node) is ast.ImportFrom
    ]
    names = [(node.module, alias.name) for node in imports for alias in node.names if "flwr" in node.module]
    assert len(names) > 12
    assert [name for name in names if not hasattr(import_module(name[0]), name[1])] == []


def test_a_message_can_be_made_outside_flowers_runtimes():
    message = flower.address((b"a", b"b"), 7, 9, 3)
    assert (message.metadata.dst_node_id, from_content(message.content)) == (9, (b"a", b"b"))


def test_a_grid_still_keeps_its_number_of_tries_where_the_adapter_sets_it():
    with closing(HttpGrid("127.0.0.1:1", insecure=True, token="unused")) as grid:  # it does not connect
        assert grid._retry_invoker.max_tries is None


def test_flowers_own_words_tell_why_a_supernode_ended():
    refused = API_ERROR_MAP[ApiErrorCode.FLEET_NODE_ACTIVATION_FAILED].public_message
    assert flower.why_exited(refused) is flower.Exit.NOT_ADMITTED
    assert flower.why_exited("Stopped.") is flower.Exit.OTHER


def test_a_supernode_asks_soon_after_a_reply_and_at_flowers_pace_when_idle(monkeypatch):
    source, pauses = inspect.getsource(start_client_internal), []
    assert set(re.findall(r"\btime\.(\w+\(.*\))", source)) == {"sleep(0.5)", f"sleep({flower.IDLE_SECONDS})"}
    monkeypatch.setattr(start_client_internal, "time", time)  # put back afterwards
    monkeypatch.setattr(flower, "time", SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append))
    flower.poll_briskly(0.1)
    for seconds in [3] * 60 + [0.5, 3]:
        start_client_internal.time.sleep(seconds)
    assert (pauses[0], pauses[59], pauses[-1]) == (0.1, 3, 0.1)
    assert inspect.signature(pull_objects).parameters["initial_backoff"].default == flower.RETRY_SECONDS


@contextmanager
def own_server(tls=None):
    """Redirects each of Flower's calls to its own /elsewhere. Gives its address and the paths asked for."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200 if self.path == "/elsewhere" else 307)
            self.send_header("location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", paths
        finally:
            server.shutdown()


def activate(address, certificate=None):
    with FleetHttpClient.from_server_address(address, certificate is None, certificate, []) as client:
        client.ActivateNode(ActivateNodeRequest())


def test_a_supernode_follows_no_redirect(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(ProtobufClient, "__init__", ProtobufClient.__init__)  # put back afterwards
    monkeypatch.setattr(start_client_internal, "time", time)
    with own_server() as (address, paths):
        activate(address)
        assert paths.pop() == "/elsewhere"  # as Flower comes
        tethered.load("flower-supernode")
        with pytest.raises(httpx.HTTPStatusError, match="307"):
            activate(address)
        assert paths == ["/v1/fleet/activate-node"] * 2


def test_another_certificate_is_told_from_other_failures(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    (key, shown), (_, pinned) = keys.new_certificate("127.0.0.1"), keys.new_certificate("127.0.0.1")
    shown, pinned = (
        f"-----BEGIN CERTIFICATE-----\n{c}\n-----END CERTIFICATE-----\n" for c in (shown, pinned)
    )
    (tmp_path / "server.pem").write_bytes(key + shown.encode())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem")
    with own_server(tls) as (address, paths), pytest.raises(httpx.ConnectError) as failure:
        activate(address, pinned.encode())
    assert flower.why_exited(str(failure.value)) is flower.Exit.WRONG_CERTIFICATE
    assert not paths
