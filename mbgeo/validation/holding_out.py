"""The loop over cross-validation folds, which every kind of predictor shares."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from mbgeo.arrays import Ints, Seed
from mbgeo.data.auxiliary import SAMPLE
from mbgeo.data.dataset import Dataset
from mbgeo.kernels.locations import TIME
from mbgeo.parallel import on_cluster
from mbgeo.validation import folds as folding
from mbgeo.validation.folds import Fold, Folds

Predicted = TypeVar("Predicted", covariant=True)
# The positions to train and to test on in each fold, and what to call the scheme.
Splits: TypeAlias = tuple[list[tuple[Ints | None, Ints]], str]


class FoldPredictor(Protocol[Predicted]):
    """A predictor that can predict some of its own rows as if it had not seen them."""

    @property
    def dataset(self) -> Dataset: ...

    @property
    def refit(self) -> bool:
        """Whether each fold estimates the parameters anew."""

    def leave_one_out(self) -> Predicted:
        """Predict every row from all the others, in closed form."""

    def in_fold(self, fold: Fold) -> Predicted:
        """Predict a fold's test rows from its training rows."""


def split_rows(dataset: Dataset, folds: Folds, seed: Seed) -> Splits:
    """Split a data set's rows into folds. Leave-one-out and random folds keep a sample whole."""
    rows = dataset.rows
    together = rows.extras.get(SAMPLE)
    return folding.split(
        folds, dataset.points, rows.index, rows.kept, seed, together, rows.extras.get(TIME)
    )


def hold_out_in_turn(
    predictor: FoldPredictor[Predicted],
    folds: Folds,
    seed: Seed,
    client: Any = None,
    split: Callable[[Any, Folds, Seed], Splits] = split_rows,
) -> tuple[list[tuple[Ints, Predicted]], str]:
    """Predict each fold. Return each one's positions and predictions, and the scheme's name."""
    dataset = predictor.dataset
    if folding.is_leave_one_out(folds) and not predictor.refit:
        return [(np.arange(dataset.count), predictor.leave_one_out())], "leave-one-out"
    splits, scheme = split(dataset, folds, seed)
    found = on_cluster(partial(_in_fold, dataset.count), predictor, splits, client, "Folds")
    return [(test, one) for (_, test), one in zip(splits, found, strict=True)], scheme


def _in_fold(
    count: int, predictor: FoldPredictor[Predicted], split: tuple[Ints | None, Ints]
) -> Predicted:
    return predictor.in_fold(folding.as_flags(*split, count))
