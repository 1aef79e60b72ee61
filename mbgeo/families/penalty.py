"""The penalty on a smooth's coefficients, which is a normal prior with an estimated variance.

The last columns Z of a trend have independent coefficients ``b ~ N(0, σ²)``, with one σ² for each
smooth. That adds the *ridge* ``D = 1 / σ²`` to the diagonal of ``X'K⁻¹X``. Every likelihood
integrates b out, which is the same as adding ``σ² ZZ'`` to K, but costs only a few more columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mbgeo.arrays import Array, Floats, namespace

_TINY = 1e-100  # keeps the ridge of a variance of zero finite


@dataclass(frozen=True)
class Penalty:
    """For each penalised column, where the parameter vector has its variance."""

    slots: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.slots)

    def _variances(self, values: Array) -> Array:
        return values[..., np.array(self.slots, dtype=np.intp)] + _TINY

    def ridge(self, values: Array, rank: int, width: int | None = None) -> Array:
        """D for a trend of ``rank`` columns, as rows of ``width``. Leading axes are a batch."""
        xp = namespace(values)
        flat = xp.zeros((*values.shape[:-1], rank - len(self)))
        diagonal = xp.concatenate([flat, 1 / self._variances(values)], axis=-1)
        return diagonal[..., None] * np.eye(rank, width)

    def square_ridge(self, values: Array, rank: int, size: int) -> Array:
        """D within a Gram matrix of so many columns, or None without a penalty."""
        return np.eye(size, rank) @ self.ridge(values, rank, size) if self else None

    def added_to(self, gram: Array, values: Array, rank: int) -> Array:
        """A whole Gram matrix, or the trend's rows of one, with the ridge."""
        if not self:
            return gram
        return gram + np.eye(gram.shape[-2], rank) @ self.ridge(values, rank, gram.shape[-1])

    def logdet(self, values: Array) -> Array:
        """That of the coefficients' prior covariance."""
        return namespace(values).log(self._variances(values)).sum(axis=-1)

    def below(self, prior_rows: Array, values: Array, rank: int) -> Array:
        """Other priors on the coefficients, followed by these as observations of variance 1."""
        if not self:
            return prior_rows
        own = np.eye(len(self), prior_rows.shape[1], rank - len(self))
        rows = own * self._variances(values)[:, None] ** -0.5
        return namespace(values, prior_rows).vstack([prior_rows, rows])

    def members(self, free: Sequence[int], width: int) -> Floats:
        """For each free parameter, 1 at those of the last ``width`` columns that it penalises."""
        return 1.0 * np.equal.outer(free, np.r_[np.full(width - len(self), -1), self.slots])


def traces(members: Floats, gram: Floats, covariance: Floats) -> Floats:
    """``tr(Z'PZ)``, the derivative of the log determinants in each smooth's variance.

    ``gram`` is ``X'K⁻¹X`` for the columns that are integrated out, and ``covariance`` the inverse
    of that with the ridge.
    """
    return (gram - gram @ covariance @ gram).diagonal(0, -2, -1) @ members.T


def information(
    members: Floats, gram: Floats, covariance: Floats, scores: Floats, changes: Floats
) -> Floats:
    """What the smooths add to the average information, whose working variates are ``ZZ'α``.

    ``scores`` is ``X'α``, and ``changes`` has ``X'K⁻¹ ∂K α`` for each parameter.
    """
    variates = members * scores[..., None, :]
    projected = variates - variates @ gram @ covariance
    cross = projected @ changes.mT
    return (projected @ gram @ variates.mT + cross + cross.mT) / 2
