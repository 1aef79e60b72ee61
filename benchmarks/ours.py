"""mbgeo's public call for each task. Each takes the data and the targets, and gives its answer."""

import numpy as np

import mbgeo as mg
from benchmarks.data import NUGGET, TRUTH


def _known(data, formula="z ~ a"):
    return mg.Model(formula, data, kernel=mg.Exponential(**TRUTH), nugget=NUGGET).fit()


def _estimates(fit):
    fit.coefficients  # noqa: B018
    return [fit.loglik, *fit.params]


def ml(data, targets):
    return _estimates(mg.Model("z ~ a", data).fit("ml"))


def ml_matern(data, targets):
    return _estimates(mg.Model("z ~ a", data, kernel=mg.Matern()).fit("ml"))


vecchia, vecchia_matern = ml, ml_matern


def krige(data, targets):
    model = mg.Model("z ~ 1", data, kernel=mg.Exponential(**TRUTH), nugget=NUGGET, mean=1.0)
    prediction = model.fit().predict(targets)
    return np.r_[prediction.mean, prediction.variance]


def krige_local(data, targets):
    model = mg.Model("z ~ 1", data, kernel=mg.Exponential(**TRUTH), nugget=NUGGET, mean=1.0)
    prediction = model.fit().predict(targets, neighbors=30)
    return np.r_[prediction.mean, prediction.variance]


def posterior(data, targets):
    import numpyro.distributions as dist

    variance, extent = data["z"].var(), np.hypot(np.ptp(data["x"]), np.ptp(data["y"]))
    # spBayes takes only these families: its decay, 1 / range, is uniform.
    length = dist.DoublyTruncatedPowerLaw(-2.0, extent / 150, extent)
    kernel = mg.Exponential(variance=dist.InverseGamma(2.0, variance / 2), range=length)
    model = mg.Model("z ~ a", data, kernel=kernel, nugget=dist.InverseGamma(2.0, variance / 10))
    return model.sample(seed=len(data)).to_frame().to_numpy().T.ravel()


def replicates(data, targets):
    study = mg.study(
        mg.Exponential(**TRUTH),
        data,
        ["ml"],
        nugget=NUGGET,
        trend="a",
        replicates=1000,
        seed=len(data),
        targets=0,
        intervals=False,
    )
    return study.estimates.groupby("parameter", sort=False)["estimate"].median().to_numpy()


def variogram(data, targets):
    return mg.variogram("z ~ a", data).to_frame()["gamma"].to_numpy()


def leave_one_out(data, targets):
    rows = _known(data).cross_validate().to_frame()
    return np.r_[rows["predicted"], rows["variance"]]


def satellite(data, targets):
    prediction = mg.Model("z ~ x + y", data).fit("ml").predict(targets)
    prediction.variance  # noqa: B018
    return prediction.mean
