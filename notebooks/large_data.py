# %% [markdown]
# # A large fit
#
# Above 4,000 rows the same `Model` uses Vecchia's approximation. Work that takes more than two
# seconds shows its progress.

# %%
import matplotlib.pyplot as plt

import mbgeo as mg

truth = mg.Matern(variance=1, range=0.03, smoothness=1)
cells = mg.grid((0, 0, 1, 1), 1 / 180)
field = mg.simulate(truth, cells, nugget=0.05, seed=1)
clouded = cells.eval("(x - 0.6)**2 + (y - 0.45)**2 < 0.12**2")
data = cells.assign(z=field[0])[~clouded].sample(20_000, random_state=1)

fit = mg.Model("z ~ 1", data, kernel=mg.Matern()).fit()
fit

# %% [markdown]
# Would more neighbours change the answer?

# %%
fit.check_approximation(cells)

# %% [markdown]
# Inside the gap, predictions draw on data from all around it.

# %%
prediction = fit.predict(cells)
figure, axes = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
field.plot(ax=axes[0]).set_title("simulated measurements")
axes = prediction.plot(ax=axes[1:])

# %%
fit.score(cells.assign(z=field[0]).drop(data.index))
