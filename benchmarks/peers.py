"""The same tasks in the Python peers, as ``package_task``. Those in R are in ``peers.R``."""

import numpy as np

from benchmarks.data import NUGGET, TRUTH

_KNOWN = np.array([NUGGET, TRUTH["variance"], TRUTH["range"]])


def _points(table):
    return table[["x", "y"]].to_numpy()


def _gpboost_fit(points, z, design, **options):
    import gpboost

    model = gpboost.GPModel(gp_coords=points, **options)
    model.fit(y=z, X=design)
    nugget, variance, length, *shape = np.ravel(model.get_cov_pars())
    length /= np.sqrt(2 * shape[0]) if shape else 1
    return [-model.get_current_neg_log_likelihood(), variance, length, *shape, nugget]


def _gpboost_ml(data, **options):
    design = np.column_stack([np.ones(len(data)), data["a"]])
    return _gpboost_fit(_points(data), data["z"].to_numpy(), design, **options)


def gpboost_ml(data, targets):
    return _gpboost_ml(data, cov_function="exponential")


def gpboost_ml_matern(data, targets):
    return _gpboost_ml(data, cov_function="matern_estimate_shape")


def gpboost_vecchia(data, targets):
    return _gpboost_ml(data, cov_function="exponential", gp_approx="vecchia", num_neighbors=30)


def gpboost_vecchia_matern(data, targets):
    options = {"gp_approx": "vecchia", "num_neighbors": 30}
    return _gpboost_ml(data, cov_function="matern_estimate_shape", **options)


def gpboost_varying_coefficient(data, targets):
    import gpboost

    options = {"cov_function": "exponential", "gp_approx": "vecchia", "num_neighbors": 30}
    model = gpboost.GPModel(gp_coords=_points(data), gp_rand_coef_data=data[["a"]], **options)
    model.fit(y=data["z"].to_numpy(), X=np.column_stack([np.ones(len(data)), data["a"]]))
    return np.roll(np.ravel(model.get_cov_pars()), -1)


def gpboost_smooth(data, targets):
    """With the knots and the neighbours that mbgeo settles on."""
    options = {"gp_approx": "full_scale_vecchia", "num_ind_points": 128, "num_neighbors": 3}
    loglik, variance, length, nugget = _gpboost_ml(
        data, cov_function="matern", cov_fct_shape=2.5, **options
    )
    return [loglik, variance, length / np.sqrt(5), 2.5, nugget]


def gpboost_replicates(data, targets):
    points, design = _points(data), np.column_stack([np.ones(len(data)), data["a"]])
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    covariance = TRUTH["variance"] * np.exp(-distances / TRUTH["range"]) + NUGGET * np.eye(
        len(data)
    )
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(len(data)), covariance, 1000)
    fits = [_gpboost_fit(points, z, design, cov_function="exponential") for z in draws]
    return np.median(fits, axis=0)[1:]


def gpboost_krige_local(data, targets):
    import gpboost

    model = gpboost.GPModel(
        gp_coords=_points(data), cov_function="exponential", gp_approx="vecchia", num_neighbors=30
    )
    model.set_prediction_data(
        vecchia_pred_type="order_obs_first_cond_obs_only", num_neighbors_pred=30
    )
    found = model.predict(
        y=data["z"].to_numpy() - 1,
        gp_coords_pred=_points(targets),
        cov_pars=_KNOWN,
        predict_var=True,
    )
    return np.r_[found["mu"] + 1, found["var"]]


def _gpboost_laplace(data, z, covariates, likelihood, offset=None, **options):
    import gpboost

    model = gpboost.GPModel(
        gp_coords=_points(data), cov_function="exponential", likelihood=likelihood, **options
    )
    model.fit(
        y=z.to_numpy(float), X=np.column_stack([np.ones(len(data)), *covariates]), offset=offset
    )
    return [-model.get_current_neg_log_likelihood(), *np.ravel(model.get_cov_pars()), 0]


def gpboost_gambia(data, targets):
    covariates = [data["age"] / 365, *(data[n] for n in ("netuse", "treated", "green", "phc"))]
    return _gpboost_laplace(data, data["pos"], covariates, "bernoulli_logit")


def gpboost_rongelap(data, targets):
    offset = np.log(data["seconds"].to_numpy())
    return _gpboost_laplace(data, data["count"], [], "poisson", offset=offset)


def gpboost_poisson(data, targets):
    return _gpboost_laplace(data, data["z"], [data["a"]], "poisson")


def gpboost_vecchia_poisson(data, targets):
    options = {"gp_approx": "vecchia", "num_neighbors": 30}
    return _gpboost_laplace(data, data["z"], [data["a"]], "poisson", **options)


def numpyro_count_posterior(data, targets):
    """The centred form, which suits large counts much better than the non-centred one."""
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import MCMC, NUTS

    distances = np.linalg.norm(_points(data)[:, None] - _points(data), axis=-1)

    def model():
        variance = numpyro.sample("variance", dist.InverseGamma(2.0, 0.3))
        length = 1 / numpyro.sample("decay", dist.Uniform(1 / 2000, 1 / 20))
        mean = numpyro.sample("mean", dist.Normal(0, 100)) + jnp.zeros(len(data))
        covariance = variance * jnp.exp(-distances / length)
        field = numpyro.sample("field", dist.MultivariateNormal(mean, covariance))
        rate = data["seconds"].to_numpy() * jnp.exp(field)
        numpyro.sample("count", dist.Poisson(rate), obs=data["count"].to_numpy())

    sampler = MCMC(NUTS(model), num_warmup=500, num_samples=4000, progress_bar=False)
    sampler.run(jax.random.key(0))
    draws = sampler.get_samples()
    return np.r_[draws["variance"], 1 / draws["decay"], draws["mean"]]


def sklearn_krige(data, targets):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    kernel = TRUTH["variance"] * kernels.Matern(TRUTH["range"], nu=0.5) + kernels.WhiteKernel(
        NUGGET
    )
    model = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(
        _points(data), data["z"] - 1
    )
    mean, deviation = model.predict(_points(targets), return_std=True)
    return np.r_[mean + 1, deviation**2]


def gstools_variogram(data, targets):
    import gstools

    residuals = data["z"] - np.polyval(np.polyfit(data["a"], data["z"], 1), data["a"])
    edges = np.linspace(0, np.linalg.norm(np.ptp(_points(data), axis=0)) / 3, 16)
    return gstools.vario_estimate(_points(data).T, residuals, edges)[1]


def gstools_unconditional(data, targets):
    import gstools

    field = gstools.SRF(gstools.Exponential(2, TRUTH["variance"], TRUTH["range"]))
    axis = (np.arange(300) + 0.5) / 300
    return [np.mean([np.diff(field.structured((axis, axis), seed=k)) ** 2 for k in range(10)])]
