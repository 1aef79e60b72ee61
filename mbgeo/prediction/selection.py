"""A few posterior draws that stand for them all."""

import numpy as np

from mbgeo.arrays import Floats, Ints
from mbgeo.prediction.distributions import Mixture

_POOL = 48


class Representatives:
    """Orders draws so that every leading part has nearly the mean and covariance of the whole.

    Each is the best of a small random pool, so the order still reaches into the tails.
    """

    def __init__(self, points: Floats) -> None:
        centred = points - points.mean(axis=0)
        whitened = np.linalg.qr(centred)[0] * np.sqrt(len(points))
        first, second = np.triu_indices(points.shape[1])
        squares = whitened[:, first] * whitened[:, second] - (first == second)
        self._features = np.column_stack([whitened, squares / 3])
        self.most = len(points) if points.shape[1] else 1
        self.fewest = min(self._features.shape[1] + 15, self.most)

    def first(self, count: int) -> Ints:
        rng, unused = np.random.default_rng(0), np.arange(len(self._features))
        chosen, total = [], np.zeros(self._features.shape[1])
        for _ in range(min(count, self.most)):
            pool = rng.integers(len(unused), size=_POOL)
            best = pool[((total + self._features[unused[pool]]) ** 2).sum(axis=1).argmin()]
            chosen.append(unused[best])
            total += self._features[unused[best]]
            unused[best], unused = unused[-1], unused[:-1]
        return np.array(chosen)

    def error(self, chosen: Ints, mixture: Mixture) -> float:
        """The error of the mixture's mean or deviation against all the draws', in deviations.

        What is quadratic in the parameters errs only by the remaining imbalance; the rest errs as
        in a random sample. This is the 95th percentile over the targets.
        """
        centres, deviations = mixture.working_moments()
        spread = np.sqrt((deviations**2).mean(axis=0) + centres.var(axis=0))
        usable = spread > 1e-6 * np.nanmax(spread, initial=0)
        design = np.column_stack([np.ones(len(chosen)), self._features[chosen]])
        if len(chosen) == self.most or not usable.any():
            return 0.0
        effects = np.concatenate([centres[:, usable], deviations[:, usable]], axis=1)
        effects /= np.tile(spread[usable], 2)
        slopes = np.linalg.lstsq(design, effects)[0]
        scatter = ((effects - design @ slopes) ** 2).sum(axis=0) / (len(design) - design.shape[1])
        errors = np.sqrt(scatter / len(chosen) + (design[:, 1:].mean(axis=0) @ slopes[1:]) ** 2)
        return float(np.quantile(errors.reshape(2, -1).max(axis=0), 0.95))
