"""Points and weights that integrate over polygons.

A polygon is halved through its centroid, across the axis along which it spreads most, and so is
each half, until there is a piece for each point. The points follow the shape, however thin or
scattered it is, and integrate a linear function exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from mbgeo.arrays import Flags, Floats, Ints, chunks

_POINTS_AT_ONCE = 1 << 15
_TIE = 1e-6  # keeps rounding errors from deciding how a symmetric shape is cut


class _Outlines(NamedTuple):
    """Directed edges, in any order, that run anticlockwise around numbered pieces."""

    start: Floats  # (2, edges)
    end: Floats
    piece: Ints

    @classmethod
    def of(cls, polygons: Any, centres: Floats, stretch: Floats) -> "_Outlines":
        import shapely

        parts, owner = shapely.get_parts(shapely.normalize(polygons), return_index=True)
        rings, part = shapely.get_rings(parts, return_index=True)
        corners, ring = shapely.get_coordinates(rings, return_index=True)
        piece, joined = owner[part[ring]], np.diff(ring) == 0
        corners = ((corners - centres[piece]) * stretch[piece]).T
        # Normalised shells run clockwise.
        return cls(corners[:, 1:], corners[:, :-1], piece[1:]).take(joined)

    def take(self, chosen: Flags) -> "_Outlines":
        return _Outlines(*(np.compress(chosen, array, axis=-1) for array in self))

    def moments(self, count: int) -> tuple[Floats, Floats, Floats]:
        """Each piece's area, and its mean and variance along each axis, by Green's theorem."""
        a, b = self.start, self.end
        cross = a[0] * b[1] - b[0] * a[1]
        terms = (1 / 2, *(a + b) / 6, *(a * a + a * b + b * b) / 12)
        sums = np.array([np.bincount(self.piece, cross * term, count) for term in terms])
        means = np.divide(sums[1:], sums[0], out=np.zeros_like(sums[1:]), where=sums[0] > 0)
        return sums[0].clip(0), means[:2], means[2:] - means[:2] ** 2

    def halved(self, upright: Flags, centroids: Floats) -> "_Outlines":
        """Piece k becomes 2k and 2k + 1, cut through its centroid by an upright or a level line."""
        piece = self.piece
        upright, cut = upright[piece], np.where(upright, *centroids)[piece]
        before, after = (np.where(upright, *end) - cut for end in (self.start, self.end))
        crosses = (before > 0) != (after > 0)
        whole = self._replace(piece=2 * piece + (before > 0)).take(~crosses)
        start, end, piece = self.take(crosses)
        before, after = before[crosses], after[crosses]
        middle = start + (end - start) * before / (before - after)
        # Both halves close along the cut, by way of one of the places where it meets the outline.
        _, first, which = np.unique(piece, return_index=True, return_inverse=True)
        hub, near, far = middle[:, first[which]], 2 * piece + (before > 0), 2 * piece + (after > 0)
        added = (start, middle, near), (middle, hub, near), (hub, middle, far), (middle, end, far)
        halves = _Outlines(*map(np.hstack, zip(whole, *added, strict=True)))
        return halves.take((halves.start != halves.end).any(axis=0))


def rule(polygons: Any, centres: Floats, count: int, *, geographic: bool) -> Floats:
    """As ``(polygons, count, 3)``: the x and y of each point less the centre's, and its weight."""
    stretch, found = np.ones_like(centres), np.empty((len(centres), count, 3))
    if geographic:
        stretch[:, 0] = np.cos(np.radians(centres[:, 1]))
    for rows in chunks(len(centres), max(_POINTS_AT_ONCE // count, 1)):
        outlines = _Outlines.of(polygons[rows], centres[rows], stretch[rows])
        found[rows] = _pieces(outlines, rows.stop - rows.start, count)
    found[..., :2] /= stretch[:, None]
    if geographic:
        found[..., 2] *= np.cos(np.radians(centres[:, 1:] + found[..., 1]))
    found[..., 2] += ~found[..., 2].any(axis=1, keepdims=True)  # an area lost in rounding
    found[..., 2] /= found[..., 2].sum(axis=1, keepdims=True)
    return found


def _pieces(outlines: _Outlines, polygons: int, count: int) -> Floats:
    """The centroids and areas of so many pieces of each polygon."""
    found = np.empty((polygons * count, 3))
    first, due = count * np.arange(polygons), np.full(polygons, count)
    area, mean, variance = outlines.moments(polygons)
    while True:
        live = due > 1
        found[first[~live]] = np.vstack([mean, area]).T[~live]
        if not live.any():
            return found.reshape(polygons, count, 3)
        outlines = outlines.take(live[outlines.piece])
        outlines = outlines._replace(piece=(np.cumsum(live) - 1)[outlines.piece])
        outlines = outlines.halved((variance[0] * (1 + _TIE) > variance[1])[live], mean[:, live])
        first, due = first[live], due[live]
        area, mean, variance = outlines.moments(2 * len(due))
        share = area[::2] / np.maximum(area[::2] + area[1::2], np.finfo(float).tiny)
        lower = np.round(due * share + _TIE).astype(int).clip(1, due - 1)
        first, due = np.c_[first, first + lower].ravel(), np.c_[lower, due - lower].ravel()
