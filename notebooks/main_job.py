# %% [markdown]
# # One model, three fits and a map
#
# Zinc in the topsoil of the Meuse flood plain falls with distance from the river. What is left is
# a Matérn field plus noise. `make demo` runs this file.

# %%
from pathlib import Path

import matplotlib.pyplot as plt

import mbgeo as mg

meuse, grid = mg.datasets.meuse(), mg.datasets.meuse_grid()
model = mg.Model("log(zinc) ~ sqrt(dist)", meuse, kernel=mg.Matern(smoothness=1.5))

reml = model.fit()
wls = model.fit("variogram")
posterior = model.sample(seed=1)

# %% [markdown]
# The three agree on the map, and differ most on the range.

# %%
comparison = mg.compare({"REML": reml, "variogram": wls, "Bayes": posterior})
print(comparison)

# %%
figure, axes = plt.subplots(
    1, 3, figsize=(13, 4.4), width_ratios=[1.25, 1, 1], layout="constrained"
)
comparison.plot(ax=axes[0])
posterior.predict(grid).plot(ax=axes[1:])
for ax in axes[1:]:
    ax.set(xlabel="x (m)", ylabel="y (m)")
axes[0].set(xlabel="distance (m)")

folder = Path("build")
folder.mkdir(exist_ok=True)
figure.savefig(folder / "demo.png", dpi=100)
comparison.to_frame().to_csv(folder / "demo.csv")
print(f"\nWrote {folder / 'demo.png'} and {folder / 'demo.csv'}")
