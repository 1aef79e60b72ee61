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


def smooth(data, targets):
    return _estimates(mg.Model("z ~ a", data, kernel=mg.Matern(smoothness=2.5)).fit("ml"))


def smooths(data, targets):
    return mg.Model("z ~ s(a) + s(b)", data).fit().fitted_values().to_numpy()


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


def jason3(data, targets):
    prediction = mg.Model("z ~ 1", data, time="time", crs=4326).fit("ml").predict(targets)
    prediction.variance  # noqa: B018
    return prediction.mean


def krige_in_time(data, targets):
    kernel = mg.Exponential(**TRUTH, time_range=5)
    found = mg.Model("z ~ 1", data, time="day", kernel=kernel, nugget=0).fit().predict(targets)
    return np.r_[found.mean, found.variance]


def varying_coefficient(data, targets):
    kernel = mg.Exponential() + mg.Exponential(by="a")
    return mg.Model("z ~ a", data, kernel=kernel).fit("ml").params.to_numpy()


def tweedie(data, targets):
    fit = mg.Model("density ~ depth_scaled + I(depth_scaled**2)", data, family="tweedie").fit()
    return fit.params[["dispersion", "power"]].to_numpy()


def gambia(data, targets):
    formula = "pos ~ I(age / 365) + netuse + treated + green + phc"
    return _estimates(mg.Model(formula, data, family="binomial", nugget=0).fit())


def _rongelap(data, **options):
    return mg.Model("count ~ offset(log(seconds))", data, family="poisson", nugget=0, **options)


def rongelap(data, targets):
    return _estimates(_rongelap(data).fit())


def poisson(data, targets):
    return _estimates(mg.Model("z ~ a", data, family="poisson", nugget=0).fit())


def count_posterior(data, targets):
    import numpyro.distributions as dist

    length = dist.DoublyTruncatedPowerLaw(-2.0, 20.0, 2000.0)
    kernel = mg.Exponential(variance=dist.InverseGamma(2.0, 0.3), range=length)
    draws = _rongelap(data, kernel=kernel).sample(seed=len(data)).idata["posterior"]
    return np.concatenate([draws[n].values.ravel() for n in ("variance", "range", "coefficients")])


def cokrige(data, targets, **neighbourhood):
    correlation = np.array([[1, 0.8], [0.8, 1]])
    kernel = mg.Coregionalization(mg.Exponential(range=TRUTH["range"]), correlation)
    model = mg.MultiModel(
        {"w": "w ~ 1", "z": "z ~ 1"}, data, kernel=kernel, nugget=NUGGET * correlation
    )
    found = model.fit().predict(targets, **neighbourhood)
    moments = [[found[name].mean, found[name].variance] for name in "wz"]
    return np.r_[np.ravel(moments), found.covariance("w", "z")]


def cokrige_local(data, targets):
    return cokrige(data, targets, neighbors=30, trend="local")


def indicators(data, targets, **neighbourhood):
    fit = mg.IndicatorModel("z ~ 1", data, thresholds=9).fit()
    return np.asarray(fit.predict(targets, **neighbourhood).raw).T.ravel()


def indicators_local(data, targets):
    return indicators(data, targets, neighbors=30, trend="local")


def ml_spherical(data, targets):
    return _estimates(mg.Model("z ~ a", data, kernel=mg.Spherical()).fit("ml"))


def ml_anisotropic(data, targets):
    kernel = mg.Exponential(anisotropy=mg.Anisotropy())
    return _estimates(mg.Model("z ~ a", data, kernel=kernel).fit("ml"))


def ml_boxcox(data, targets):
    return _estimates(mg.Model("exp(z) ~ a", data, transform="boxcox").fit("ml"))


def classical(data, targets):
    return mg.variogram("z ~ 1", data).fit(mg.Spherical()).params.to_numpy()


def directions(data, targets):
    found = mg.variogram("z ~ a", data, directions=[0, 45, 90, 135])
    return found.to_frame()["gamma"].to_numpy()


def envelope(data, targets):
    table = mg.variogram("z ~ 1", data).envelope(replicates=99, seed=0).to_frame()
    return (table["lower"] + table["upper"]).to_numpy() / 2


def idw(data, targets):
    return mg.idw("z ~ 1", data).predict(targets).mean


def blocks(data, targets):
    prediction = _known(data).predict(targets, block=0.02, block_points=4)
    return np.r_[prediction.mean, prediction.variance]


def conditional(data, targets):
    draws = np.asarray(_known(data).simulate(targets, draws=100, seed=0))
    return [draws.var(axis=0, ddof=1).mean()]


def unconditional(data, targets):
    cells = mg.grid((0, 0, 1, 1), 1 / 300)
    draws = np.asarray(mg.simulate(mg.Exponential(**TRUTH), cells, draws=10, seed=0))
    return [np.mean(np.diff(draws.reshape(10, 300, 300)) ** 2)]


vecchia_poisson = poisson
