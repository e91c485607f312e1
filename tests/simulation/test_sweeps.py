import html
import json

import pandas as pd
import pytest
from dp_accounting import GaussianDpEvent, get_sigma_gaussian, pld

import ppcf_fed
import ppcf_fed.simulation.experiment as experiment
from ppcf_fed import InputError
from ppcf_fed.evaluation.reports import findings
from ppcf_fed.evaluation.reports.results import Result, estimate
from ppcf_fed.simulation.scenario import BUNDLED, load_variants
from ppcf_fed.simulation.scenario.papers import PAPERS
from tests.support import files, patients, scenario_for

QUICK = {"synthesizer.discriminators": "wide", "hospitals.count": 2}


@pytest.fixture
def conducted(monkeypatch):
    """The ε of each run that starts. A run whose ε is a key of `faults` raises its value."""
    real = experiment.conduct

    class Log(list):
        faults = {}  # noqa: RUF012

    def conduct(scenario, *rest):
        log.append(scenario.privacy.epsilon)
        if scenario.privacy.epsilon in log.faults:
            raise log.faults[scenario.privacy.epsilon]
        return real(scenario, *rest)

    log = Log()
    monkeypatch.setattr(experiment, "conduct", conduct)
    return log


def test_a_sweep_survives_failure_and_interruption_and_never_mixes_in_stale_runs(tmp_path, conducted):
    table, out = tmp_path / "rows.csv", tmp_path / "out"
    patients(1000).to_csv(table, index=False)
    scenario = scenario_for(table, sweep={"privacy.epsilon": [1, 2, 3]})

    conducted.faults = {2: KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        ppcf_fed.run(scenario, out, QUICK)
    first = files(out / "runs")

    conducted.faults = {2: ZeroDivisionError("planted")}
    sweep = ppcf_fed.run(scenario, out, QUICK)
    assert sweep.failures == ["The run with privacy.epsilon = 2 failed: ZeroDivisionError: planted"]
    assert pd.read_csv(out / "sweep.csv")["classifier.auc"].notna().tolist() == [True, False, True]
    assert "planted" in (out / "report.html").read_text()

    conducted.faults = {}
    assert ppcf_fed.run(scenario, out, QUICK).reused == 2
    assert conducted == [1, 2, 2, 3, 2]
    assert first.items() <= files(out / "runs").items()

    one = QUICK | {"sweep.privacy.epsilon": [1]}
    assert ppcf_fed.run(scenario, out, one | {"classifier.threshold": 0.3}).reused == 0
    pd.read_csv(table).drop(5).to_csv(table, index=False)
    assert ppcf_fed.run(scenario, out, one).reused == 0
    assert "also holds 4 from earlier sweeps" in (out / "report.html").read_text()


def test_the_report_answers_the_researchers_questions(table, tmp_path):
    grid = {"privacy": {"epsilon": [0.2, 2], "trust": ["secure", "central", "alone", "none"]}}
    sweep = ppcf_fed.run(scenario_for(table, sweep=grid), tmp_path, QUICK | {"data.subgroups": ["smoking"]})
    rows = pd.read_csv(tmp_path / "sweep.csv")
    assert len(rows) == 8
    assert rows.folder.nunique() == 7  # ε makes no difference to `none`, so it runs once
    for row in rows.to_dict("records"):
        manifest = json.loads((tmp_path / row["folder"] / "release/manifest.json").read_text())
        assert manifest["trust"] == row["privacy.trust"]
        assert manifest["epsilon"] in (None, row["privacy.epsilon"])
    page = " ".join((sweep.folder / "report.html").read_text().split())
    for text in [
        "needs to match central",
        "cannot show which hospitals gain",
        "for smoking = ",
        "all 6 private releases",
        "kB sent",
    ]:
        assert text in page


def test_defences_are_compared_on_one_model_whose_budget_is_spent_once(table, tmp_path, conducted):
    def swept(*defences):
        sweep = ppcf_fed.run(scenario_for(table, sweep={"explanations": defences}), tmp_path, QUICK)
        return sweep.table, {ppcf_fed.load(tmp_path / folder).release.id for folder in sweep.table.folder}

    _, first = swept({"margin": 0}, {"max_k": 1})
    rows, releases = swept({"margin": 0.1}, {"margin": 0}, {"max_k": 1})  # resumed, with one more
    assert len(conducted) == len(releases) == 1 and releases == first
    assert rows["explanations.diversity"].isna().tolist() == [False, False, True]  # each has its own terms
    page = " ".join((tmp_path / "report.html").read_text().split())
    assert "the one private release would spend <strong>ε = 1</strong>" in page


def test_a_sweep_passes_on_the_warning_that_a_release_is_noise(table, tmp_path):
    sweep = ppcf_fed.run(scenario_for(table, sweep={"privacy.epsilon": [0.005]}), tmp_path, QUICK)
    warning = ppcf_fed.load(tmp_path / sweep.table.folder[0]).manifest.warning
    assert warning in html.unescape((tmp_path / "report.html").read_text())
    assert "WARNING: in 1 of the runs" in str(sweep)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"privacy.epsilom": [1]}, "Did you mean 'epsilon'"),
        ({"privacy.epsilon": [1, 0]}, "greater than 0"),
        ({"privacy.epsilon": 1}, "a list"),
        ({"data.test": ["absent.csv"]}, "absent.csv"),
        ({"privacy.epsilon": [0.1], "privacy": [{"epsilon": 2}]}, "swept twice"),
        ({"runtime": ["local", "ray"]}, "cannot be swept"),
        ({"repeats": 2, "seed": [1]}, "Remove one"),
        ({"repeats": 1000, "hospitals.count": [1, 2, 3]}, "over the limit"),
    ],
)
def test_a_fault_anywhere_in_a_sweep_stops_it_before_any_run(table, tmp_path, conducted, sweep, message):
    with pytest.raises(InputError, match=message):
        ppcf_fed.run(scenario_for(table, sweep=sweep), tmp_path)
    assert not conducted


def test_a_sweep_does_not_replace_a_single_runs_release(quickstart):
    with pytest.raises(InputError, match="another folder"):
        ppcf_fed.run("budgets", quickstart.folder)


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(BUNDLED.glob("*.yaml")) if path.stem not in PAPERS],
    ids=lambda path: path.stem,
)
def test_every_bundled_scenario_is_valid(path):
    settings = [("data.train", "own.csv")] if path.stem in ("heart", "ist", "survival") else []
    assert all(variant.scenario.privacy.noise_seed is None for variant in load_variants(path.stem, settings))


def test_setting_a_swept_key_takes_it_out_of_the_sweep():
    variants = load_variants("budgets", [("privacy.trust", "local"), ("sweep.repeats", 2), ("seed", 7)])
    assert [v.settings for v in variants[:2]] == [
        {"privacy.epsilon": "0.25", "seed": seed} for seed in (7, 8)
    ]
    assert {v.scenario.privacy.trust for v in variants} == {"local"}


def test_setting_a_section_keeps_its_other_keys():
    sweep = ("sweep.privacy", [{"trust": "local"}, {"colluding": 2}])
    variants = load_variants("quickstart", [("privacy.epsilon", 0.1), ("privacy", {"delta": 1e-9}), sweep])
    assert [(v.scenario.privacy.epsilon, v.scenario.privacy.delta) for v in variants] == [(0.1, 1e-9)] * 2


def made_up(error_of):
    variants = load_variants("budgets", [("sweep.repeats", 1)])
    privacies = [variant.scenario.privacy for variant in variants]
    return [
        Result(variant, str(n), {"error": error_of(privacy)}, None)
        for n, (variant, privacy) in enumerate(zip(variants, privacies, strict=True))
    ]


def test_the_matching_epsilon_is_read_off_the_curves():
    factors = {"central": 1, "secure": 1, "local": 2, "alone": 100, "none": 0}
    results = made_up(lambda privacy: factors[privacy.trust] / privacy.epsilon)
    matches = findings.matching_epsilons(results, "error", higher_is_better=False)
    assert matches["1"] == {"secure": "1", "local": "2", "alone": "over 4"}


def test_the_total_agrees_with_an_independent_accountant():
    total = findings.total_spent(made_up(lambda _: 0))
    accountant = pld.PLDAccountant(value_discretization_interval=1e-3)
    for epsilon in (0.25, 0.5, 1, 2, 4):
        accountant.compose(GaussianDpEvent(get_sigma_gaussian(epsilon, 1e-6)), 4)
    assert (total.private_releases, total.epsilon) == (
        20,
        pytest.approx(accountant.get_epsilon(1e-6), rel=1e-3),
    )


def test_intervals_are_students():
    assert f"{estimate([1, 2, 3, None]):.2f}" == "2.00 ± 2.48"
