from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from ppcf_fed.data.schema import Schema
from ppcf_fed.papers.thesis import gans, leaks, public
from ppcf_fed.papers.thesis.dice import Found, dice
from ppcf_fed.papers.thesis.table import Features, Part, copy_then_split
from ppcf_fed.threads import one_thread

SCHEMA = Schema.model_validate(
    {
        "target": "y",
        "positive": "1",
        "columns": {
            "age": {"range": [0, 100], "decimals": 0, "mutable": False},
            "dose": {"range": [0, 100], "decimals": 0, "missing": True},
            "job": {"categories": ["a", "b", "c"]},
            "y": {"categories": ["0", "1"]},
        },
    }
)
ROWS = np.c_[np.random.default_rng(0).integers([101, 102, 3], size=(5110, 3)), np.arange(5110) < 249]


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(), one_thread():
        torch.manual_seed(0)
        yield


def test_a_table_of_the_stroke_files_size_gives_the_thesiss_rows_and_steps():
    features, train, test = copy_then_split(SCHEMA, ROWS, np.random.default_rng(0))
    assert (len(train.rows), len(test.rows), gans.Schedule.of(1_000, 7_777).steps) == (
        7_777,
        1_945,
        31_108,
    )
    assert features.names == ["age", "dose", "job = a", "job = b", "job = c"]
    assert (train.rows.min(), train.rows.max()) == (-1, 1)
    assert features.impossible(torch.tensor([[1.0, 1, 1, -1, -1], [1, 1, 1, -1, 1]])).tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize("clip", [None, 1.5])
def test_the_stacks_gradients_are_autograds_clipped_row_by_row(clip):
    stack, rows = gans.Stack(2, [4, 6, 5, 1]), torch.randn(2, 9, 4)
    for parameter in stack.parameters:
        parameter.add_(torch.randn_like(parameter) / 3)
    values = stack.forward(rows)
    ours = stack.gradients(values, stack.backward(values, values[-1].sigmoid() - 1), clip)
    for parameter in stack.parameters:
        parameter.requires_grad_()
    expected, norms = [torch.zeros_like(each) for each in ours], []
    for score in stack.forward(rows)[-1].flatten():
        loss = binary_cross_entropy_with_logits(score, torch.ones(()))
        own = torch.autograd.grad(loss, stack.parameters, retain_graph=True)
        norms.append(torch.nn.utils.get_total_norm(own))
        for total, part in zip(expected, own, strict=True):
            total += part * (min(1, clip / norms[-1]) if clip else 1)
    assert min(norms) < 1.5 < max(norms)
    torch.testing.assert_close(ours, expected)


@pytest.mark.parametrize("sound", [False, True])
def test_a_gan_learns_unless_noise_drowns_it(sound):
    table = Part(0.6 + 0.1 * torch.randn(500, 2), torch.arange(500) < 250, np.arange(500))
    quiet, loud = gans.train_gans(
        "DP-CTGAN", [0.5, 1e5], table, gans.Schedule(0.5, 600, sound), lambda _: None
    )
    assert (quiet.rows.mean(dim=0) - 0.6).norm() < 0.25 < (loud.rows.mean(dim=0) - 0.6).norm()


def test_dice_changes_the_decision_and_only_what_is_modifiable():
    features = Features(SCHEMA, ROWS)
    rows = features.of(ROWS)
    found = dice(lambda points: 6 * points[..., 1], features, rows, rows[:6], 3, 400)
    own = found.queries[found.owners]
    assert len(found.rows) >= 15 and ((found.rows[:, 1] > 0) != (own[:, 1] > 0)).all()
    assert torch.equal(found.rows[:, 0], own[:, 0]) and (found.rows[:, 2:].abs() == 1).all()


def test_utility_is_the_thesiss_sums():
    rows = torch.tensor([[1.0, 0], [0.5, 1]])
    found = Found(torch.zeros(1, 2), torch.tensor([True]), torch.tensor([0, 0]), rows)
    assert found.utility(2) == {"k": 2, "found": 1, "proximity": 2.5, "sparsity": 3, "diversity": 1.5}


def test_relative_entropy_is_in_bits_and_not_symmetric():
    even, skewed = torch.arange(6) < 3, torch.arange(6) < 1
    assert leaks.relative_entropy(even, skewed) == pytest.approx(1 - np.log2(3) / 2)
    assert leaks.relative_entropy(skewed, even) == pytest.approx(0.75 * np.log2(3) - 1)


@pytest.mark.parametrize(("members_at", "truly"), [(1, 1), (0, 0.5)])
def test_the_attack_passes_its_own_test_whether_or_not_it_finds_members(members_at, truly):
    def around(centre):
        return centre + 0.2 * torch.randn(400, 12)

    owners = (torch.arange(800) >= 400).long()
    found = Found(torch.zeros(2, 12), torch.ones(2, dtype=bool), owners, torch.cat([around(1), around(-1)]))
    truth = leaks.Truth(None, None, around(members_at), around(-members_at))
    figures = leaks.membership(found, 1, truth, 25)
    assert figures["by_own_labels"] > 0.95
    assert figures["by_true_membership"] == pytest.approx(truly, abs=0.08)


def test_the_public_encoding_gives_the_rows_back():
    part = public.encode(SCHEMA, ROWS)
    assert part.rows.abs().max() == 1 and (public.decode(SCHEMA, part.rows, part.labels) == ROWS).all()


def test_the_sound_way_samples_each_row_by_itself_and_counts_every_step():
    theirs = gans.Schedule.of(1_000, 7_777)
    sound = replace(theirs, sound=True)
    assert {len(theirs.sample(torch.arange(7_777))) for _ in range(20)} == {250}
    sizes = [len(sound.sample(torch.arange(7_777))) for _ in range(200)]
    assert np.mean(sizes) == pytest.approx(250, abs=5) and np.std(sizes) == pytest.approx(15.6, abs=3)
    assert theirs.epsilon("DP-WGAN", 10) < sound.epsilon("DP-GAN", 10) < sound.epsilon("DP-WGAN", 10)


@pytest.mark.parametrize("sound", [True, False])
def test_only_in_the_sound_way_does_the_generator_learn_through_the_discriminator_alone(monkeypatch, sound):
    gradients = gans.Stack.gradients
    monkeypatch.setattr(  # the discriminator learns nothing from any row
        gans.Stack, "gradients", lambda *given: [g * (len(given) < 4) for g in gradients(*given)]
    )
    made = []
    for labels in (torch.arange(300) < 30, torch.arange(300) < 200):
        torch.manual_seed(0)
        table, schedule = Part(torch.zeros(300, 2), labels, np.arange(300)), gans.Schedule(0.5, 10, sound)
        made.append(gans.train_gans("DP-CTGAN", [1], table, schedule, lambda _: None)[0].rows)
    assert torch.equal(*made) == sound
