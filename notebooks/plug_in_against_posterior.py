# %% [markdown]
# # Plug-in against posterior-predictive intervals
#
# With 20 sites, the covariance parameters are poorly known. Plug-in kriging treats their estimates
# as true, and its intervals come out too narrow. The posterior predictive averages over them.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import mbgeo as mg

truth = mg.Exponential(variance=1, range=0.2)
sites = pd.DataFrame(np.random.default_rng(1).random((20, 2)), columns=["x", "y"])
data = sites.assign(z=mg.simulate(truth, sites, nugget=0.1, seed=3)[0])
model = mg.Model("z ~ 1", data)
fit, posterior = model.fit("ml"), model.sample(seed=1)
axes = posterior.plot_priors()

# %%
transect = pd.DataFrame({"x": np.linspace(0, 1, 200), "y": 0.5})
figure, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
ax.fill_between(
    transect["x"], *posterior.predict(transect).interval(), alpha=0.3, label="posterior"
)
ax.plot(
    transect["x"], np.transpose(fit.predict(transect).interval()), "k--", label=["plug-in", None]
)
ax.set(xlabel="x, along y = 0.5", ylabel="95% interval of z")
legend = ax.legend()

# %% [markdown]
# ## Measured coverage
#
# Each replicate predicts 100 new measurements. The errors are those of the mean over replicates.

# %%
estimators = {
    "ML": "ml",
    "REML": "reml",
    "Bayes": mg.Estimator("bayes", chains=1, draws=250, warmup=100),
}
targets = mg.grid((0, 0, 1, 1), 0.1)
study = mg.study(
    truth, sites, estimators, nugget=0.1, replicates=30, seed=1, targets=targets, intervals=False
)
study.runs.groupby("estimator", sort=False)[["coverage", "log_score"]].agg(["mean", "sem"])
