"""The classifier's hidden layer. It is learned from synthetic rows; real gradients then set its weights."""

import numpy as np
import torch
from scipy.linalg import block_diag
from torch.nn.functional import binary_cross_entropy_with_logits

from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.frozen import Floats
from ppcf_fed.models.networks import descend, tensor
from ppcf_server.classifier.design import Design
from ppcf_server.classifier.gradients import fit_logistic
from ppcf_server.classifier.monotone import rises
from ppcf_server.classifier.tuned import BATCH, DECAY, HIDDEN, HIDDEN_STEPS, LEAST_GAIN, UNIT, WHOLE


def with_interactions(
    schema: Schema,
    design: Design,
    synthetic: Codes,
    random: np.random.Generator,
    *,
    always: bool,
    labels: Floats | None = None,
) -> Design:
    """The design with a hidden layer, if that explains synthetic rows which the curves alone do not."""
    labels = schema.labels(synthetic).astype(float) if labels is None else labels
    inputs, fitted = design.inputs(synthetic), len(synthetic) * 3 // 4
    additive = inputs @ fit_logistic(inputs[:fitted], labels[:fitted], 1.0)
    scale = input_scales(schema, design, inputs)
    first, last, saved = _train(inputs * scale, additive, labels, fitted, random)
    if not always and saved < LEAST_GAIN:
        return design
    hidden = design.basis @ (first * scale[:, None])
    units = np.maximum(design.features.of(synthetic) @ hidden, 0)
    terms = [WHOLE * units @ last[:, None], UNIT * units / (units.std(axis=0) + 0.1)]
    return with_units(design, synthetic, hidden, terms)


def input_scales(schema: Schema, design: Design, inputs: Floats) -> Floats:
    """What brings each family of the curves' terms to one scale. The constant term gives a unit its bias."""
    power = np.bincount(design.families, np.mean(inputs**2, axis=0))[design.families]
    scale = np.where(power > 0, 1 / np.sqrt(power + 0.01), 0)
    scale[rises(schema, design.features, design.basis).any(axis=0)] = 0  # or it could undo a column's `risk`
    scale[design.basis[design.features.size :].any(axis=0)] = 0
    return scale


def with_units(design: Design, synthetic: Codes, hidden: Floats, families: list[Floats]) -> Design:
    """The design with more hidden units, and with families of terms that the units make up on these rows."""
    inputs, units = design.inputs(synthetic), np.maximum(design.features.of(synthetic) @ hidden, 0)
    # Take out of the new terms what the old ones can do already, so that they mean interaction alone.
    shared, new = ridge(inputs, units), np.hstack(families)
    terms = ridge(units - inputs @ shared, new - inputs @ ridge(inputs, new))
    basis = block_diag(design.basis, terms)
    basis[: len(design.basis), inputs.shape[1] :] = -design.basis @ shared @ terms
    sizes = [family.shape[1] for family in families if family.size]
    numbers = design.families[-1] + 1 + np.repeat(np.arange(len(sizes)), sizes)
    return Design(design.features, np.c_[design.hidden, hidden], basis, np.r_[design.families, numbers])


def ridge(inputs: Floats, targets: Floats, penalty: float = 1.0) -> Floats:
    """Ridge regression: (XᵀX + λ I)⁻¹ Xᵀ Y."""
    gram = inputs.T @ inputs + penalty * np.eye(inputs.shape[1])
    return np.asarray(np.linalg.solve(gram, inputs.T @ targets), float)


def _train(
    inputs: Floats, offsets: Floats, labels: Floats, fitted: int, random: np.random.Generator
) -> tuple[Floats, Floats, float]:
    """Both layers' weights, and the share of the log loss that they save on rows past `fitted`."""
    x, offset, y = map(tensor, (inputs, offsets, labels))
    first = tensor(random.normal(0, 0.15, (x.shape[1], HIDDEN))).requires_grad_()
    last = tensor(random.normal(0, 0.15, HIDDEN)).requires_grad_()

    def loss(rows: torch.Tensor | slice) -> torch.Tensor:
        return binary_cross_entropy_with_logits(offset[rows] + (x[rows] @ first).relu() @ last, y[rows])

    baseline = binary_cross_entropy_with_logits(offset[fitted:], y[fitted:])
    optimizer = torch.optim.Adam([first, last], weight_decay=DECAY * float(baseline), fused=True)
    batches = (torch.from_numpy(random.integers(fitted, size=BATCH)) for _ in range(HIDDEN_STEPS))
    descend(optimizer, loss, batches, rate=lambda step: 0.03 * min(1, 2 * (1 - step / HIDDEN_STEPS)))
    saved = 1 - loss(slice(fitted, None)).detach() / (baseline + 1e-9)
    return first.detach().double().numpy(), last.detach().double().numpy(), float(saved)
