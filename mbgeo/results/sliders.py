"""Fitting a variogram by eye, in a notebook."""

import io
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from mbgeo.extras import require
from mbgeo.kernels.parameters import Kind

ipywidgets = require("ipywidgets", "widgets")


class Sliders:
    """Sliders for fitting a variogram by eye, from ``Variogram.fit_by_eye``.

    There is one for each free parameter, and they start at the least-squares estimates.

    Attributes:
        sliders: The ipywidgets sliders, by parameter name.
        widget: The sliders and the plot together, which is what a notebook shows.
    """

    def __init__(self, start: Any, fit_at: Callable[[dict[str, float]], Any]) -> None:
        self._start, self._fit_at = start, fit_at
        self._picture = ipywidgets.Image(format="png", layout={"max_width": "640px"})
        self.sliders = {
            slot.name: self._slider(slot) for slot in start.record.problem.process.free_slots
        }
        for slider in self.sliders.values():
            slider.observe(self._draw, names="value")
        self.widget = ipywidgets.VBox([*self.sliders.values(), self._picture])
        self._draw()

    def _slider(self, slot: Any) -> Any:
        table, value = self._start.variogram.to_frame(), self._start.params[slot.name]
        (lower, upper), process = slot.role.search, self._start.record.problem.process
        if slot.role.kind is Kind.ANGLE:
            lower, upper = 0, 180
        elif slot.role.kind is Kind.LENGTH and process.axis_of(process.names.index(slot.name)):
            lower, upper = table["time_lag"].max() / 500, 2 * table["time_lag"].max()
        elif slot.role.kind is Kind.LENGTH:
            lower, upper = table["distance"].max() / 500, 2 * table["distance"].max()
        elif slot.role.is_variance:
            upper = 3 * value if slot.field == "slope" and value else 2 * table["gamma"].max()
        elif slot.role.kind is not Kind.TILT:
            upper = min(upper, 5)
        lower, upper = min(lower, value), max(upper, value)
        return ipywidgets.FloatSlider(
            value,
            min=lower,
            max=upper,
            step=(upper - lower) / 500,
            description=slot.name.replace("$", r"\$"),
            readout_format=".4g",
            style={"description_width": "10em"},
            layout={"width": "640px"},
        )

    @property
    def fit(self) -> Any:
        """A ``Fit`` with its parameters fixed at the sliders' present values."""
        return self._fit_at({name: float(slider.value) for name, slider in self.sliders.items()})

    def _draw(self, change: Any = None) -> None:
        fit = self.fit
        figure = Figure(figsize=(6.4, 4), layout="constrained")
        picture = io.BytesIO()
        fit.variogram.plot({f"sum of squares {fit.sse:.3g}": fit}, ax=figure.subplots())
        figure.savefig(picture, format="png")
        self._picture.value = picture.getvalue()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.widget._repr_mimebundle_(**options)
