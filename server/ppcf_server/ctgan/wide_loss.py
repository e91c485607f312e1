"""The generator's loss against the wide discriminator: half the χ² of its marginals from the noisy ones.

Each member of the ensemble has a loss of its own. `probabilities` is members by components by cells.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from scipy.linalg import block_diag
from torch import Tensor

from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.encoding import Encoding, offsets
from ppcf_fed.models.generator import grouping
from ppcf_fed.models.tables import Tree, shape
from ppcf_server.ctgan.survey import Products
from ppcf_server.oracle import Measurement


class WideLoss:
    """The sum over members of Σ ((model's share - noisy share) / noise)² / 2."""

    def __init__(
        self, encoding: Encoding, measurements: list[Measurement], products: Products | None = None
    ) -> None:
        trees = [m for m in measurements if isinstance(m.table[0], Tree)]
        plain = [m for m in measurements if not isinstance(m.table[0], Tree)]
        self._parts: list[Callable[[Tensor, Tensor], Tensor]] = [_Trees(encoding, trees)] if trees else []
        self._parts += [_Products(products)] if products else []
        for sides in sorted({len(m.table) for m in plain}):
            kind = _Singles if sides == 1 else _Pairs if sides == 2 else _Marginals
            self._parts.append(kind(encoding, [m for m in plain if len(m.table) == sides]))

    def __call__(self, weights: Tensor, probabilities: Tensor) -> Tensor:
        return sum((part(weights, probabilities) for part in self._parts), torch.zeros(()))


def _targets(measurements: list[Measurement]) -> tuple[Floats, Floats]:
    """Every cell's noisy share and its noise, end to end."""
    sigmas = np.repeat([m.sigma for m in measurements], [len(m.shares) for m in measurements])
    return np.concatenate([m.shares for m in measurements]).astype(np.float32), sigmas.astype(np.float32)


class _Products:
    """The survey's means. Within a component, the mean of a product is the product of the means."""

    def __init__(self, products: Products) -> None:
        parts = products.basis, products.means, products.precisions
        self._basis, self._means, self._precisions = (
            torch.tensor(part, dtype=torch.float32) for part in parts
        )

    def __call__(self, weights: Tensor, probabilities: Tensor) -> Tensor:
        features = probabilities @ self._basis
        gaps = (features * weights[..., None]).mT @ features - self._means
        return (gaps.square() * self._precisions).sum() / 2


class _Singles:
    """Marginals of one column. Each share is a sum of few cells, so a long list needs no square matrix."""

    def __init__(self, encoding: Encoding, measurements: list[Measurement]) -> None:
        starts, blocks = offsets(encoding), []
        for measured in measurements:
            (axis,) = measured.axes
            block = sparse.coo_array(grouping(encoding, axis).T)
            places = block.row, block.col + starts[axis.column]
            blocks.append(sparse.coo_array((block.data, places), (axis.size, starts[-1])))
        sums = sparse.vstack(blocks, "coo", np.float32)
        self._groups, self._cells = (torch.from_numpy(side).long() for side in (sums.row, sums.col))
        self._parts = torch.from_numpy(sums.data)
        self._shares, self._sigmas = map(torch.from_numpy, _targets(measurements))

    def __call__(self, weights: Tensor, probabilities: Tensor) -> Tensor:
        masses = (weights[:, None] @ probabilities).squeeze(1)
        parts = masses.index_select(1, self._cells) * self._parts
        shares = torch.zeros(len(masses), len(self._shares)).index_add(1, self._groups, parts)
        return _half_chi_square(shares, self._shares, self._sigmas)


class _Marginals:
    """All marginals with the same number of sides, three or more, in one matrix product.

    Within a component, a cell's chance is the product of one group's from each axis. All of those but the
    last make the cell's *prefix*.
    """

    def __init__(self, encoding: Encoding, measurements: list[Measurement]) -> None:
        starts = offsets(encoding)
        axes = {id(axis): axis for m in measurements for axis in m.axes}
        ends = np.cumsum([0, *(axis.size for axis in axes.values())])
        first_group = dict(zip(axes, ends, strict=False))
        groups = np.zeros((ends[-1], starts[-1]), np.float32)
        for key, axis in axes.items():
            cells = slice(starts[axis.column], starts[axis.column + 1])
            groups[first_group[key] : first_group[key] + axis.size, cells] = grouping(encoding, axis).T
        members = np.vstack([_cells(m).T + [first_group[id(axis)] for axis in m.axes] for m in measurements])
        prefixes, prefix = np.unique(members[:, :-1], axis=0, return_inverse=True)
        lasts, last = np.unique(members[:, -1], return_inverse=True)
        self._groups, self._lasts = torch.from_numpy(groups), torch.from_numpy(lasts)
        self._prefixes = torch.from_numpy(prefixes.T.copy())
        self._cells = torch.from_numpy(prefix * len(lasts) + last)
        self._shares, self._sigmas = map(torch.from_numpy, _targets(measurements))

    def __call__(self, weights: Tensor, probabilities: Tensor) -> Tensor:
        groups, prefixes = self._groups @ probabilities.mT, weights[:, None]
        for members in self._prefixes:
            prefixes = prefixes * groups.index_select(1, members)
        shares = prefixes @ groups.index_select(1, self._lasts).mT
        return _half_chi_square(shares.flatten(1).index_select(1, self._cells), self._shares, self._sigmas)


def _cells(measured: Measurement) -> Ints:
    """Each cell's group along each side."""
    return np.indices(shape(measured.table)).reshape(len(measured.table), -1)


class _Trees:
    """Marginals of a tree's leaves and a column. A leaf is a box, so its chance is a product over columns."""

    def __init__(self, encoding: Encoding, measurements: list[Measurement]) -> None:
        starts, known = offsets(encoding), dict[bytes, int]()
        boxes, values, cells = list[list[int]](), list[Floats](), list[Ints]()

        def spread(column: int, own: Floats) -> Floats:
            return np.pad(own, [(starts[column], starts[-1] - starts[column + 1]), (0, 0)][: own.ndim])

        for measured in measurements:
            tree, value = measured.table[0], measured.axes[-1]
            assert isinstance(tree, Tree)
            cells.append(np.add(_cells(measured).T, (len(boxes), sum(part.shape[1] for part in values))))
            values.append(spread(value.column, grouping(encoding, value)))
            for box in _boxes(encoding, tree):
                masks = (spread(column, mask).astype(np.float32).tobytes() for column, mask in box.items())
                boxes.append([known.setdefault(mask, len(known)) for mask in masks])
        self._masks = torch.tensor(np.array([np.frombuffer(mask, np.float32) for mask in known]).T)
        self._boxes = torch.zeros(len(known), len(boxes))
        for leaf, box_masks in enumerate(boxes):
            self._boxes[box_masks, leaf] = 1
        self._values = torch.tensor(np.hstack(values), dtype=torch.float32)
        self._cells = torch.from_numpy(np.vstack(cells) @ [self._values.shape[1], 1])
        self._shares, self._sigmas = map(torch.from_numpy, _targets(measurements))

    def __call__(self, weights: Tensor, probabilities: Tensor) -> Tensor:
        leaves = ((probabilities @ self._masks + 1e-12).log() @ self._boxes).clamp(min=-40).exp()
        shares = leaves.mT @ (probabilities @ self._values * weights[..., None])
        return _half_chi_square(shares.flatten(1).index_select(1, self._cells), self._shares, self._sigmas)


def _boxes(encoding: Encoding, tree: Tree) -> list[dict[int, Floats]]:
    """For each leaf and each column that is split on the way to it, 1 for the cells that lead there."""
    boxes: list[dict[int, Floats]] = [{}]
    for axis, parent in zip(tree.axes, tree.parents, strict=True):
        moves, box = axis.place(encoding[axis.column].edges[:-1]) != 0, boxes[parent]
        before = box.get(axis.column, np.ones(len(moves)))
        boxes.append(box | {axis.column: before * moves})
        box[axis.column] = before * ~moves
    return boxes


def _half_chi_square(shares: Tensor, noisy: Tensor, sigmas: Tensor) -> Tensor:
    return ((shares - noisy) / sigmas).square().sum() / 2


class _Pairs:
    """All two-way marginals, as sparse linear maps of one matrix of second moments, Pᵀ diag(w) P.

    That matrix is over *atoms*: the sets of a column's cells that no axis tells apart.
    """

    def __init__(self, encoding: Encoding, measurements: list[Measurement]) -> None:
        axes = {id(axis): axis for m in measurements for axis in m.axes}
        blocks, atoms, first_atom, start = [], dict[int, Ints](), {}, 0
        for column, cells in enumerate(encoding):
            own = {key: a.place(cells.edges[:-1]) for key, a in axes.items() if a.column == column}
            groups, atom = np.unique([np.zeros(cells.size, int), *own.values()], axis=1, return_inverse=True)
            atoms |= dict(zip(own, groups[1:], strict=True))
            blocks.append(np.eye(groups.shape[1], dtype=np.float32)[atom])
            first_atom[column], start = start, start + groups.shape[1]
        self._atoms = torch.from_numpy(block_diag(*blocks))

        into, out_of, lines, ends = [], [], [], np.zeros(3, int)
        for measured in measurements:
            (a, b), (rows, columns) = measured.axes, _cells(measured)
            into.append(ends[0] + np.add.outer(atoms[id(a)] * b.size, atoms[id(b)]).ravel())
            down, across = (first_atom[axis.column] + np.arange(len(atoms[id(axis)])) for axis in (a, b))
            out_of.append(np.add.outer(down * start, across).ravel())
            scales = np.ones((len(rows), 2)) * [a.centred / a.size**0.5, b.centred / b.size**0.5]
            lines.append(np.c_[ends[1] + columns, ends[2] + rows, scales])
            ends += [len(rows), b.size, a.size]
        self._shares, self._sigmas = (values[:, None] for values in _targets(measurements))
        places = np.concatenate(into), np.concatenate(out_of)
        self._sums = sparse.csr_array((np.ones(len(places[0]), np.float32), places), (ends[0], start**2))
        # Centring along a side is the projection I - EEᵀ, where E spreads a value evenly along each line.
        stacked, every = np.vstack(lines), np.arange(ends[0])
        self._lines = [
            sparse.csr_array((stacked[:, 2 + side], (every, stacked[:, side].astype(int))), dtype=np.float32)
            for side in (0, 1)
        ]
        self._transposes = [matrix.T for matrix in (self._sums, *self._lines)]

    def __call__(self, weights: Tensor, probabilities: Tensor) -> Tensor:
        atoms = probabilities @ self._atoms
        with torch.no_grad():
            moments = (atoms * weights[..., None]).mT @ atoms
            residuals = self._sums @ moments.flatten(1).T.contiguous().numpy() - self._shares
            for spread, gather in zip(self._lines, self._transposes[1:], strict=True):
                residuals -= spread @ (gather @ residuals)
            residuals /= self._sigmas
            slopes = torch.from_numpy(self._transposes[0] @ (residuals / self._sigmas)).T.reshape(
                moments.shape
            )
            pull = atoms @ (slopes + slopes.mT)
        # The loss has this gradient, which takes half the products that autograd would.
        linear = (weights * (pull * (atoms - atoms.detach() / 2)).sum(-1)).sum()
        return linear - linear.detach() + float(np.square(residuals).sum()) / 2
