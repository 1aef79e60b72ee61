"""What users should know before they trust an estimate."""

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.inference.space import LONGEST_RANGE, Space
from mbgeo.kernels.parameters import Kind

NO_STRUCTURE = (
    "The data show no spatial structure beyond the trend, so the range means little and maps will "
    "be nearly flat."
)
INACCURATE = (
    "No affordable approximation suits this covariance at this size. There is no log-likelihood, "
    "the coefficients are approximate, and predictions need neighbors=."
)
NOT_CONVERGED = "The optimiser did not converge. Try a simpler kernel, or fix or bound a parameter."


def on_limits(space: Space, values: Floats) -> list[str]:
    """A note for each estimate that lies on a limit, and each range that has run away."""
    process, endless, notes = space.process, space.endless_ranges(values), []
    for index, side in space.limits_met(values).items():
        slot, value = process.slots[index], values[index]
        if slot.role.kind is Kind.LENGTH and _has_no_variance(space, values, index):
            continue
        if index in endless and process.axis_of(index) is not None:
            note = f"{slot.name} stopped at its limit: that term does not change along its axis."
        elif index in endless:
            note = (
                f"The fit improves for ever with {slot.name}, which stopped at its limit of "
                f"{LONGEST_RANGE} times the data's extent. The variogram has no sill within the "
                "data, and predictions are those of an unbounded one."
            )
            note += _what_is_determined(space, values, index)
        elif slot.field == "smooth" and side == "lower":  # a straight line is no cause for doubt
            continue
        elif slot.role.is_variance and side == "lower" and not slot.setting.lower:
            note = f"The estimate of {slot.name} is at its limit of zero."
        else:
            note = f"The estimate of {slot.name} is at its {side} limit of {value:.4g}."
        notes.append(note)
    for index in space.runaway_ranges(values):
        if index not in endless and process.slots[index].field != "time_range":
            notes.append(
                f"The estimate of {process.names[index]} is "
                f"{values[index] / space.scales.along(index).extent:.0f} times the data's "
                "extent, as good as no limit. The variogram has no sill within the data."
                + _what_is_determined(space, values, index)
            )
    return notes


def _has_no_variance(space: Space, values: Floats, length: int) -> bool:
    variance = space.process.find("variance", space.process.slots[length].term)
    return variance is not None and not values[variance]


def _what_is_determined(space: Space, values: Floats, length: int) -> str:
    variance = space.process.find("variance", space.process.slots[length].term)
    if variance is None:
        return ""
    return f" Only variance / range = {values[variance] / values[length]:.4g} is determined."


def is_flat(curve: Floats, pairs: Floats) -> bool:
    """Whether a fitted variogram rises by less than chance would make it."""
    chance = 2.5 * np.sqrt(2 / pairs[: max(len(pairs) // 5, 1)].sum())
    return bool(np.ptp(curve) <= np.clip(chance, 0.05, 0.3) * curve.max())
