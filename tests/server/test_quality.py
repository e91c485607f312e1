"""The quality of whole runs on a made-up table, with fixed noise, and limits close above today's figures."""

import numpy as np
import pandas as pd
import pytest

from ppcf_clients.statistics import statistic
from ppcf_fed.errors import InputError
from ppcf_fed.evaluation.detection import detection
from ppcf_fed.evaluation.scores import table_distance
from ppcf_fed.federation.messages import Sum
from ppcf_fed.federation.moments import Moments
from ppcf_fed.federation.queries import Counts
from ppcf_fed.models.tables import Score, Tree
from ppcf_fed.provider import Provider
from tests.support import record, scenario_for
from tests.test_promise import tasks

YES_NO = {"categories": ["0", "1"]}
SIGNS = ["face", "arm", "leg", "speech"]
SCHEMA = {
    "target": "ill",
    "positive": "1",
    "columns": {
        "age": {"range": [0, 110], "decimals": 0},
        "hb": {"range": [0, 25], "decimals": 1},
        "haematocrit": {"range": [0, 70], "decimals": 1},
        "dose": {"range": [0, 5000], "decimals": 0},
        "region": {"categories": list("ABCDEFGHIJKL")},
        **dict.fromkeys(SIGNS, YES_NO),
        "syndrome": {"categories": ["0", "1", "2"]},
        "ill": YES_NO,
    },
}


def syndrome(rows):
    return np.where(rows.speech == 1, 2 * rows.arm, rows.face * rows.leg)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    random, size = np.random.default_rng(0), 25_000
    region, hb, severity = (
        random.integers(12, size=size),
        random.normal(13, 1.7, size),
        random.normal(size=size),
    )
    rows = pd.DataFrame(
        {
            "age": (random.normal(60, 11, size) + 8 * np.sin(2.0 * region)).clip(18, 105).round(),
            "hb": hb.round(1),
            "haematocrit": (3 * hb + random.normal(0, 1.2, size)).round(1),
            "dose": np.where(
                random.random(size) < 0.03, 1234, random.gamma(4, 300, size).clip(max=5000).round()
            ),
            "region": np.array(list("ABCDEFGHIJKL"))[region],
            **{sign: (severity + random.normal(size=size) > 0) * 1 for sign in SIGNS},
            "ill": (severity - hb / 2 + random.normal(size=size) > -6) * 1,
        }
    )
    rows.assign(syndrome=syndrome(rows)).to_csv(
        path := tmp_path_factory.mktemp("quality") / "rows.csv", index=False
    )
    return path


def trained(file, **synthesizer):
    synthesizer |= {"find_rules": False}
    return record(scenario_for(file, SCHEMA, privacy={"noise_seed": 0}, synthesizer=synthesizer))


@pytest.fixture(scope="module")
def run(file):
    return trained(file)


def sampled(run, **options):
    rows = Provider(run.release).sample(20_000, seed=0, **options)
    return rows.astype(dict.fromkeys([*SIGNS, "syndrome"], int))


def broken(rows):
    return (rows.syndrome != syndrome(rows)).mean()


def test_rows_are_near_the_real_ones_and_hard_to_tell_from_them(run):
    schema, real = run.scenario.data.table_schema, run.cohort.pooled
    rows = run.release.model.generator.sample(20_000, np.random.default_rng(0))
    assert table_distance(schema, real, rows, 2) < 0.036
    assert table_distance(schema, real, rows, 3) < 0.078
    assert detection(schema, real, rows) < 0.66
    assert len(run.grid.exchanges) <= 20


def test_detection_is_even_for_rows_of_one_table_and_high_for_shuffled_columns(run):
    schema, real = run.scenario.data.table_schema, run.cohort.pooled
    assert detection(schema, real[:2_000], real[2_000:4_000]) == pytest.approx(0.5, abs=0.05)
    assert detection(schema, real[:500], np.random.default_rng(0).permuted(real[500:1_000], axis=0)) > 0.85
    assert detection(schema, real[:20], real) is None


def test_a_tight_correlation_and_a_spike_are_kept(run, file):
    rows, real = sampled(run), pd.read_csv(file)
    assert rows.hb.corr(rows.haematocrit) == pytest.approx(real.hb.corr(real.haematocrit), abs=0.025)
    assert (rows.dose == 1234).mean() == pytest.approx(0.03, abs=0.006)


def test_learned_discriminators_teach_a_rule_of_five_columns_better_than_marginals(run, file):
    both, wide = broken(sampled(run)), broken(sampled(trained(file, discriminators="wide")))
    assert both < min(0.025, 0.8 * wide)


def test_a_focus_brings_its_marginals_nearer(run, file):
    def error(rows):
        real, gaps = pd.read_csv(file), []
        for name in ["age", "hb", "dose", *SIGNS]:
            high = [
                (table[name] > real[name].mean()).groupby(table.region.astype(str)).mean()
                for table in (real, rows)
            ]
            gaps.append((high[0] - high[1]).abs().mean())
        return np.mean(gaps)

    assert error(sampled(trained(file, focus=["region"]))) < 0.9 * error(sampled(run))
    with pytest.raises(InputError, match=r"'regoin' is not a column.*region"):
        trained(file, focus=["regoin"])


@pytest.mark.parametrize(
    ("wanted", "ends"), [((65, 80), (65, 80)), ("65:80", (65, 80)), (":40.5", (0, 40)), (70, (70, 70))]
)
def test_rows_within_a_range_are_like_the_real_rows_there(run, file, wanted, ends):
    rows, real = Provider(run.release).sample(4_000, seed=0, where={"age": wanted}), pd.read_csv(file)
    real = real[real.age.between(*ends)]
    assert rows.age.between(*ends).all()
    assert rows.age.mean() == pytest.approx(real.age.mean(), abs=1)
    assert rows.region.isin(["B", "E", "H"]).mean() == pytest.approx(
        real.region.isin(["B", "E", "H"]).mean(), abs=0.08
    )


@pytest.mark.parametrize("wanted", ["80:65", "200:", "old", "1:2:3", "", None, (np.nan, 3), {}])
def test_a_range_that_holds_nothing_is_refused(run, wanted):
    with pytest.raises(InputError, match="where, column 'age'"):
        Provider(run.release).sample(5, where={"age": wanted})


def test_one_row_moves_trees_scores_and_products_by_their_sensitivity_at_most(run):
    schema, real = run.scenario.data.table_schema, run.cohort.pooled
    queries = [task.query for task in tasks(run, Sum) if isinstance(task.query, Counts | Moments)]
    sides = {type(side) for query in queries if isinstance(query, Counts) for side in query.axes}
    assert {Tree, Score} <= sides
    assert any(isinstance(query, Moments) for query in queries)
    rows = real[[*range(12), *real.argmax(axis=0)]]
    for query in queries:
        whole = statistic(query, rows, schema)
        moves = [whole - statistic(query, np.delete(rows, row, axis=0), schema) for row in range(len(rows))]
        assert 0.9 < np.linalg.norm(moves, axis=1).max() / query.sensitivity <= 1 + 1e-9
