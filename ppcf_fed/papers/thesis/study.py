"""The thesis's four experiments (chapter 8), each with the sound way beside it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppcf_fed import progress
from ppcf_fed.data.schema import Codes
from ppcf_fed.evaluation import scores
from ppcf_fed.evaluation.attacks.scoring import auc_figures
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Floats
from ppcf_fed.papers.networks import Classifier, train
from ppcf_fed.papers.thesis import gans, leaks, ours, public, published
from ppcf_fed.papers.thesis.dice import Found, dice
from ppcf_fed.papers.thesis.quality import Compression, histograms, likeness
from ppcf_fed.papers.thesis.table import Part, copy_then_split, oversampled
from ppcf_fed.release.sampling import sample_batches
from ppcf_fed.simulation.cohort import Cohort
from ppcf_fed.simulation.scenario.papers import Thesis

Figures = dict[str, Any]
Made = dict[tuple[gans.Kind, float], gans.Synthetic]  # by kind and noise

BLACK_BOX = (40, 80, 100, 50, 21, 5, 2)
GANS: dict[gans.Kind, list[float]] = {"DP-GAN": [0.5], "DP-WGAN": [0.5], "DP-CTGAN": published.NOISES}
QUERIES, SIZES = 40, (2, 4, 6, 8, 10)  # for Figure 8.7
SHADOW_QUERIES, SHADOW_K = 10, 100  # for Table 8.3
REAL, OURS = "Real rows", "Our default, ε = 1"


def conduct(paper: Thesis, cohort: Cohort) -> Figures:
    study = Study(paper, cohort)
    made = study.train_gans(study.train, study.schedule)
    sources = {REAL: study.train.rows} | {
        f"Noise {noise:g}": study.features.rounded(made["DP-CTGAN", noise].rows) for noise in published.NOISES
    }
    return {
        "features": study.features.names,
        "rows": {"patients": len(study.codes), "train": len(study.train.rows), "test": len(study.test.rows)},
        "most_copies": int(np.bincount(study.train.patients).max()),
        "classifiers": study.classifiers(),
        "extraction": study.extraction(),
        **study.synthetic_rows(made),
        "explanations": study.explanations(sources),
    }


class Study:
    """`train` and `test` are the thesis's. `members` and `outsiders` were split before anything else."""

    def __init__(self, paper: Thesis, cohort: Cohort) -> None:
        self.paper, self.cohort, self.scenario = paper, cohort, paper.scenario
        self.schema, self.random = self.scenario.data.table_schema, np.random.default_rng(paper.seed)
        self.codes = np.r_[cohort.pooled, cohort.test]
        self.features, self.train, self.test = copy_then_split(self.schema, self.codes, self.random)
        self.members, self.outsiders = (Part.of(self.features, rows) for rows in (cohort.pooled, cohort.test))
        self.rare = bool(self.schema.labels(self.codes).mean() < 0.5)
        self.schedule = gans.Schedule.of(paper.gan_epochs, len(self.train.rows))
        self.model = self._black_box(self.train)
        # Only patients of the common outcome are not copied, so only they fall on one side of the split.
        sides = (part.rows[part.labels != self.rare] for part in (self.train, self.test))
        self.truth = leaks.Truth(self.test, self.model(self.test.rows) > 0, *sides)
        self.release = ours.release(self.scenario, cohort)
        self.task = Task(self.release)

    def classifiers(self) -> Figures:
        """What copying before the split does to the black box's figures."""
        pooled = self.cohort.pooled
        honest = self._black_box(
            Part.of(self.features, pooled, oversampled(self.schema, pooled, self.random))
        )
        copied = np.isin(self.test.patients, self.train.patients)[self.test.labels.numpy() == self.rare]
        leads = [self.task.classifier.risk(rows) - self.task.threshold for rows in (pooled, self.cohort.test)]
        return {
            "Copy, then split": _quality(self.model(self.test.rows).numpy(), self.test)
            | {"copied": float(copied.mean()), "membership": {"auc": None, "interval": None}},
            "Split, then copy": self._held_out(
                *(honest(p.rows).numpy() for p in (self.members, self.outsiders))
            ),
            OURS: self._held_out(*leads),
        }

    def extraction(self) -> list[Figures]:
        """Table 8.1. Plans with the same k share their first queries."""
        sizes = dict.fromkeys(k for _, k in published.EXTRACTION)
        figures = {}
        with progress.task("Extracting the model", len(sizes)) as advance:
            for k in sizes:
                found = self._dice(self.train.rows, QUERIES, k)
                for queries in (QUERIES // 2, QUERIES):
                    figures[queries, k] = leaks.extraction(found, queries, self.truth, self.paper.epochs)
                advance(1)
        return [{"queries": queries, "k": k, **figures[queries, k]} for queries, k in published.EXTRACTION]

    def train_gans(self, table: Part, schedule: gans.Schedule) -> Made:
        made: Made = {}
        for kind, noises in GANS.items():
            with progress.task(f"Training {kind}{' soundly' * schedule.sound}", schedule.steps) as advance:
                trained = gans.train_gans(kind, noises, table, schedule, advance)
            made |= {(kind, noise): each for noise, each in zip(noises, trained, strict=True)}
        return made

    def synthetic_rows(self, made: Made) -> Figures:
        """§8.2 and §8.3."""
        theirs, sound = gans.Schedule.of(published.EPOCHS, published.ROWS), replace(self.schedule, sound=True)
        soundly = self.train_gans(public.encode(self.schema, self.cohort.pooled), sound)
        compression = Compression(self.train.rows, self.paper.epochs)

        def judged(rows: Tensor, labels: Tensor, test: Part) -> Figures:
            points = compression.points(self.features.rounded(rows))
            return likeness(self.features, rows, labels, self.train, test) | {"points": points}

        def held_out(codes: Codes) -> Figures:
            part = Part.of(self.features, codes, oversampled(self.schema, codes, self.random))
            return judged(part.rows, part.labels, self.outsiders)

        figures = [
            {
                "kind": kind,
                "noise": noise,
                "thesis_epsilon": theirs.epsilon(kind, noise),
                "epsilon": self.schedule.epsilon(kind, noise),
                "accuracies": first.accuracies,
                "histograms": histograms(first.rows).round(4).tolist(),
                **judged(first.rows, first.labels, self.test),
                "sound": held_out(public.decode(self.schema, second.rows, second.labels))
                | {"epsilon": sound.epsilon(kind, noise)},
            }
            for ((kind, noise), first), second in zip(made.items(), soundly.values(), strict=True)
        ]
        real = likeness(self.features, self.train.rows, self.train.labels, self.train, self.test)
        real |= {
            "density": compression.density(),
            "histograms": histograms(self.train.rows).round(2).tolist(),
        }
        default = held_out(next(sample_batches(self.release, gans.ROWS_MADE, self.paper.seed, {})))
        return {"gan_steps": self.schedule.steps, "gans": figures, "real": real, "ours": default}

    def explanations(self, sources: dict[str, Tensor]) -> Figures:
        """Figure 8.7 and Table 8.3, for each source of DiCE's rows and for our default."""
        asked = self.codes[self.test.patients]
        decisions = torch.tensor(self.task.flagged(self.task.classifier.risk(asked)))
        truth = leaks.Truth(self.test, decisions, self.members.rows, self.outsiders.rows)
        figures = {}
        with progress.task("Explaining", len(sources) + 1) as advance:
            for name, rows in sources.items():
                figures[name] = self._trade_off(partial(self._dice, rows), self.truth)
                advance(1)
            figures[OURS] = self._trade_off(
                lambda n, k: ours.search(self.task, self.features, asked[:n], k), truth
            )
        return figures

    def _trade_off(self, explain: Callable[[int, int], Found], truth: leaks.Truth) -> Figures:
        found = explain(2 * SHADOW_QUERIES, SHADOW_K)
        return {
            "utility": [explain(QUERIES, k).utility(k) for k in SIZES],
            "extraction": leaks.extraction(found, SHADOW_QUERIES, truth, self.paper.epochs),
            "membership": leaks.membership(found, SHADOW_QUERIES, truth, self.paper.epochs),
        }

    def _dice(self, source: Tensor, queries: int, k: int) -> Found:
        return dice(self.model, self.features, source, self.test.rows[:queries], k, self.paper.dice_steps)

    def _black_box(self, part: Part) -> Classifier:
        model = Classifier([part.rows.shape[1], *BLACK_BOX])
        with progress.task("Training a black box", 1):
            optimizer = torch.optim.SGD(model.parameters(), 1e-4, fused=True)
            train(model, optimizer, part.rows, part.labels, self.paper.epochs)
        return model

    def _held_out(self, of_members: Floats, of_outsiders: Floats) -> Figures:
        """Also whether a patient of the rare outcome is more surely given it for having been trained on."""
        inside = of_members[self.members.labels.numpy() == self.rare]
        both = np.r_[inside, of_outsiders[self.outsiders.labels.numpy() == self.rare]]
        attack = auc_figures(np.arange(len(both)) < len(inside), both if self.rare else -both)
        return _quality(of_outsiders, self.outsiders) | {"copied": 0, "membership": attack}


def _quality(leads: Floats, test: Part) -> Figures:
    """A lead is above 0 for a positive decision. Both outcomes count alike, as in the thesis's test rows."""
    labels = test.labels.numpy()
    accuracy = ((leads[labels] > 0).mean() + (leads[~labels] <= 0).mean()) / 2
    return {"accuracy": float(accuracy), "auc": scores.auc(labels, leads)}
