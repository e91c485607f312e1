"""A user's own PyTorch network: what is refused, what a hospital computes, and what the release holds."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import ppcf_fed
from ppcf_clients.network import network_slopes
from ppcf_clients.statistics import statistic
from ppcf_fed.data.schema import Schema
from ppcf_fed.errors import InputError
from ppcf_fed.evaluation.scores import auc
from ppcf_fed.federation.queries import NetworkGradient
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.features import Features
from ppcf_fed.models.layers import Layer, Network
from ppcf_fed.models.tracing import build, traced
from ppcf_fed.provider import Provider
from ppcf_server.federation import Federation
from tests.support import SCHEMA, patients, two_layers

TABLE = Schema.model_validate(SCHEMA)
FEATURES = Features(knots={0: np.array([0, 30, 77]), 1: np.array([0, 200, 700]), 3: np.arange(3)})


class Custom(nn.Module):
    def __init__(self, inputs, outputs, between):
        super().__init__()
        self.first, self.last, self.between = nn.Linear(inputs, 6), nn.Linear(6, outputs), between

    def forward(self, x):
        return self.last(self.between(self.first(x)))


class Branched(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.wide, self.deep, self.gate = nn.Linear(inputs, outputs), nn.Linear(inputs, 5), nn.Linear(5, 5)
        self.unused, self.last = nn.Linear(5, 2), nn.Linear(5 + inputs, outputs, bias=False)

    def forward(self, x):
        hidden = torch.relu(self.deep(x.view(x.size(0), -1)))
        self.unused(hidden)
        hidden = hidden + 0.5 * self.gate(self.gate(hidden).tanh()).sigmoid() * hidden
        return (self.last(torch.cat([hidden, x], dim=1)) + self.wide(x)).squeeze(-1)


def around(between):
    return lambda inputs, outputs: Custom(inputs, outputs, between)


def everything(inputs, outputs):
    kinds = [
        nn.ReLU(inplace=True),
        nn.LeakyReLU(0.2),
        nn.PReLU(6),
        nn.ELU(0.5),
        nn.SELU(),
        nn.GELU(),
        nn.SiLU(),
    ]
    kinds += [nn.Mish(), nn.Softplus(), nn.Tanh(), nn.Sigmoid(), nn.Dropout(), nn.Flatten(), nn.LayerNorm(6)]
    kinds += [nn.GroupNorm(2, 6), nn.RMSNorm(6)]
    return Custom(inputs, outputs, nn.Sequential(*(nn.Sequential(kind, nn.Linear(6, 6)) for kind in kinds)))


def query_of(module, scale=1.0):
    """A request whose reply holds each aimed gradient by itself."""
    random = np.random.default_rng(0)
    network = traced(module, random.normal(size=(FEATURES.size, 4)))
    layers = [Layer(**vars(a) | {"weight": a.weight * scale}) for a in network.layers]
    network, nothing = Network(embedding=network.embedding, layers=layers), np.zeros((FEATURES.size, 0))
    model = Classifier(features=FEATURES, hidden=nothing, weights=np.zeros(FEATURES.size), network=network)
    return NetworkGradient(
        classifier=model,
        projection=np.zeros((FEATURES.size, network.tangents)),
        aims=[random.normal(size=layer.weight.shape[1]) for layer in network.linear],
        along=np.eye(network.tangents),
        clip=0.01,
    )


def rows(count):
    return np.random.default_rng(1).integers(TABLE.levels, size=(count, len(TABLE.levels)))


@pytest.mark.parametrize("factory", [nn.Linear, two_layers, Branched, everything])
def test_the_stored_layers_give_what_torch_gives(factory):
    module, codes = build(factory, 4), rows(50)
    model = query_of(module).classifier
    inputs = torch.tensor(FEATURES.of(codes) @ model.network.embedding)
    assert model.log_odds(codes) == pytest.approx(module.double()(inputs).detach().numpy().ravel(), abs=1e-4)
    assert model.log_odds(codes).tolist() == [
        model.log_odds(row[None])[0] for row in codes
    ]  # to the last bit


def test_a_hospital_takes_the_gradient_of_the_users_own_module():
    module, codes = build(everything, 4), rows(1)
    query = query_of(module)
    module.double()(torch.tensor(FEATURES.of(codes) @ query.classifier.network.embedding)).sum().backward()
    layers = [module.first, *(pair[1] for pair in module.between), module.last]
    aimed = [aim @ np.c_[a.weight.grad, a.bias.grad] for aim, a in zip(query.aims, layers, strict=True)]
    assert network_slopes(query, codes)[0] == pytest.approx(np.concatenate(aimed), abs=1e-4)


@pytest.mark.parametrize("factory", [Branched, everything])
@pytest.mark.parametrize("scale", [1e-20, 1, 1e5])
def test_no_weights_let_a_row_pass_its_clip_or_move_another_row(factory, scale):
    query, codes = query_of(build(factory, 4), scale), rows(70)
    whole = statistic(query, codes, TABLE)
    for row in (0, 33, 69):
        own = statistic(query, codes[row : row + 1], TABLE)
        assert np.linalg.norm(own) <= query.sensitivity
        assert (whole - own == statistic(query, np.delete(codes, row, axis=0), TABLE)).all()
    assert (network_slopes(query, codes)[3:] == network_slopes(query, codes[3:])).all()
    assert not statistic(query, codes[:0], TABLE).any()


def hooked(inputs, outputs):
    layer = nn.Linear(inputs, outputs)
    layer.register_forward_hook(lambda _, __, output: output - output.mean())
    return layer


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (around(nn.BatchNorm1d(6)), r"BatchNorm1d \(layer 'between'\) keeps state"),
        (around(nn.BatchNorm1d(6, track_running_stats=False)), r"BatchNorm1d \(layer 'between'\) cannot"),
        (around(nn.Softmax(dim=0)), "Softmax"),
        (around(nn.TransformerEncoderLayer(6, 2, 4)), "TransformerEncoderLayer"),
        (around(nn.Softplus(beta=5)), "Softplus"),
        (around(lambda x: x + x.mean(dim=0)), "mean"),
        (around(lambda x: x.flip(0)), "flip"),
        (around(lambda x: x.view(6, -1).view(-1, 6)), "view"),
        (around(lambda x: x * x.size(0)), "mul"),
        (around(lambda x: x if x.sum() > 0 else -x), "control flow"),
        (hooked, "Linear"),
        (lambda i, o: nn.Sequential(nn.Linear(i, o), nn.Sigmoid()), "ends in a sigmoid"),
        (lambda i, o: nn.Linear(i, 2), "one output"),
        (lambda i, o: nn.Linear(3, o), "forward raised"),
        (lambda i, o: nn.Sequential(nn.Linear(i, 8190), nn.Linear(8190, o)), "may have"),
        (lambda i, o: "net", "Give a torch.nn.Module"),
        (nn.Linear(3, 1), "lambda inputs, outputs"),
    ],
)
def test_what_cannot_be_made_private_is_refused_before_any_request(factory, message, monkeypatch):
    monkeypatch.delattr(Federation, "_exchange")
    with pytest.raises(InputError, match=message):
        ppcf_fed.fit(patients(50), SCHEMA, classifier=factory)


def test_the_network_is_as_good_as_the_built_in_model_in_no_more_exchanges(network_recording, recording):
    test, model = recording.cohort.test, network_recording.release.model.classifier
    labels, risks = TABLE.labels(test), model.risk(test)
    assert not model.weights.any()  # the network is all of it
    assert auc(labels, risks) > auc(labels, recording.release.model.classifier.risk(test)) - 0.005
    assert risks.mean() == pytest.approx(labels.mean(), abs=0.02)
    assert len(network_recording.grid.exchanges) == len(recording.grid.exchanges)


def test_the_release_predicts_and_explains_without_torch(network_recording, tmp_path):
    release, some = Provider(network_recording.release), patients(20, seed=1)
    release.save(tmp_path / "release")
    some.to_csv(tmp_path / "some.csv", index=False)
    script = """import sys, ppcf_fed
release = ppcf_fed.load("release")
print(release.predict("some.csv").risk.sum(), len(release.explain("some.csv")), "torch" in sys.modules)"""
    told = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert told == [str(release.predict(some).risk.sum()), str(len(release.explain(some))), "False"]
