"""What users should know before they trust an estimate."""

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.inference.space import LONGEST_RANGE, Space

NO_STRUCTURE = (
    "The data show no spatial structure beyond the trend, so the range means little and maps will "
    "be nearly flat."
)
NOT_CONVERGED = "The optimiser did not converge. Try a simpler kernel, or fix or bound a parameter."


def on_limits(space: Space, values: Floats) -> list[str]:
    """A note for each estimate that lies on a limit."""
    process, endless, notes = space.process, space.endless_ranges(values), []
    for index, side in space.limits_met(values).items():
        slot, value = process.slots[index], values[index]
        if index in endless:
            note = (
                f"The fit improves for ever with {slot.name}, which stopped at its limit of "
                f"{LONGEST_RANGE} times the data's extent. The variogram has no sill within the "
                "data, and predictions are those of an unbounded one."
            )
            if (variance := process.find("variance", slot.term)) is not None:
                note += f" Only variance / range = {values[variance] / value:.4g} is determined."
        elif slot.role.is_variance and side == "lower" and not slot.setting.lower:
            note = f"The estimate of {slot.name} is at its limit of zero."
        else:
            note = f"The estimate of {slot.name} is at its {side} limit of {value:.4g}."
        notes.append(note)
    return notes


def is_flat(curve: Floats, pairs: Floats) -> bool:
    """Whether a fitted variogram rises by less than chance would make it."""
    chance = 2.5 * np.sqrt(2 / pairs[: max(len(pairs) // 5, 1)].sum())
    return bool(np.ptp(curve) <= np.clip(chance, 0.05, 0.3) * curve.max())
