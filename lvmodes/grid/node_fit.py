"""Values at the mesh's nodes from the samples around them: cell centroids and wall faces.

A node gets the value of the plane that fits its samples best, by least squares with weights
1 / distance^2. That is exact for a linear field, also at the wall, where it extrapolates.
"""

from typing import NamedTuple

import numpy as np

from lvmodes.compiled import helper, kernel
from lvmodes.grid.rows import Rows
from lvmodes.readers.ragged import Ragged
from lvmodes.vectors import Vector, dot, minus, row

_WALL_WEIGHT = 100.0  # a node on the wall takes the wall's value, and only its slope from the cells
# The gain of a fit is the sum of its weights' sizes, and a step overshoots by up to (gain - 1) / 2.
# A ring of samples is enough if its gain stays below its entry here; else the next ring joins it.
_ENOUGH_GAIN = (1.1, 4.0, np.inf)
_REFITS = 2  # each plays down the cells that got a negative weight, which lowers the gain
_PLAYED_DOWN = 0.03
_WORTHWHILE = 0.98  # of the gain so far: a later fit must get below it
_FARTHEST = 30.0  # standard deviations of the samples; past it they cannot give a slope
_ROUNDING = 1e-9  # of the distance to the samples
_MOST_SAMPLES = 2048


class Neighbours(NamedTuple):
    nodes: Ragged  # of each sample
    samples: Ragged  # around each node
    first_wall: int  # the samples from this one on are wall faces

    @classmethod
    def of(cls, cells: Ragged, walls: Ragged, node_count: int) -> "Neighbours":
        nodes = Ragged.joined(cells, walls) if walls.rows else cells
        return cls(nodes, transposed(nodes, node_count), cells.rows)


class _Fit(NamedTuple):
    """Room for the fit at one node."""

    samples: np.ndarray
    offsets: np.ndarray  # (sample, 3), from the node
    emphasis: np.ndarray
    weights: np.ndarray
    misses: np.ndarray  # (3,): how far the weighted samples' centre lies from the node


@kernel
def transposed(rows: Ragged, count: int) -> Ragged:
    offsets = np.zeros(count + 2, np.int64)
    for value in rows.values:
        offsets[value + 2] += 1
    offsets, owners = np.cumsum(offsets), np.empty(len(rows.values), np.int32)
    for owner in range(len(rows.offsets) - 1):
        for place in range(rows.offsets[owner], rows.offsets[owner + 1]):
            owners[offsets[rows.values[place] + 1]] = owner
            offsets[rows.values[place] + 1] += 1
    return Ragged(offsets[:-1], owners)


@kernel
def fit_nodes(
    around: Neighbours, centres: np.ndarray, points: np.ndarray, spacing: Vector, nodes: np.ndarray
) -> tuple[Rows, int]:
    """Rows for `nodes`, which follow the samples in the table; and how many are not exact.

    `spacing` turns the coordinates back into lengths, so that no weight depends on the grid.
    """
    size = _MOST_SAMPLES
    fit = _Fit(
        np.empty(size, np.int32), np.empty((size, 3)), np.empty(size), np.empty(size), np.empty(3)
    )
    listed_for = np.full(len(centres), -1, np.int32)
    offsets, anchors = np.zeros(len(nodes) + 1, np.int64), np.empty(len(nodes), np.int32)
    columns = np.empty(len(around.samples.values) + size, np.int32)
    weights = np.empty(len(columns), np.float32)
    inexact = 0
    for i, node in enumerate(nodes):
        start = offsets[i]
        if start + size > len(columns):
            columns, weights = (
                np.concatenate((columns, columns)),
                np.concatenate((weights, weights)),
            )
        count, searched = _list(around, node, node, listed_for, fit, 0), 0
        best_gain, fewest_missing = np.inf, 4
        for enough in _ENOUGH_GAIN:
            for refit in range(_REFITS + 1):
                missing = _solve(around, centres, row(points, node), spacing, fit, count, refit > 0)
                gain = 0.0
                for k in range(count):
                    gain += abs(fit.weights[k])
                lower = missing == fewest_missing == 0 and gain < _WORTHWHILE * best_gain
                if missing < fewest_missing or lower:
                    best_gain, fewest_missing = gain, missing
                    anchors[i], offsets[i + 1] = fit.samples[0], start + count - 1
                    for k in range(1, count):
                        columns[start + k - 1] = fit.samples[k]
                        weights[start + k - 1] = fit.weights[k]
                elif refit:
                    break
                if missing or _WORTHWHILE * gain < 1:
                    break
            if (not fewest_missing and best_gain <= enough) or enough == np.inf:
                break
            count, searched = _widen(around, node, listed_for, fit, searched, count), count
        inexact += fewest_missing > 0
    targets, used = (len(centres) + nodes).astype(np.int32), offsets[-1]
    return Rows(targets, anchors, offsets, columns[:used], weights[:used]), inexact


@helper
def _list(
    around: Neighbours, node: int, centre: int, listed_for: np.ndarray, fit: _Fit, count: int
) -> int:
    """Add the samples at `node` to those of the node `centre`: walls only if it lies on one."""
    on_wall = around.samples.values[around.samples.offsets[centre + 1] - 1] >= around.first_wall
    for place in range(around.samples.offsets[node], around.samples.offsets[node + 1]):
        sample = around.samples.values[place]
        wanted = on_wall or sample < around.first_wall
        if wanted and listed_for[sample] != centre and count < len(fit.samples):
            listed_for[sample], fit.samples[count] = centre, sample
            count += 1
    return count


@helper
def _widen(
    around: Neighbours, centre: int, listed_for: np.ndarray, fit: _Fit, searched: int, count: int
) -> int:
    """Add the samples that share a node with the samples from `searched` on."""
    for k in range(searched, count):
        sample = fit.samples[k]
        for place in range(around.nodes.offsets[sample], around.nodes.offsets[sample + 1]):
            count = _list(around, around.nodes.values[place], centre, listed_for, fit, count)
    return count


@helper
def _solve(
    around: Neighbours,
    centres: np.ndarray,
    point: Vector,
    spacing: Vector,
    fit: _Fit,
    count: int,
    again: bool,
) -> int:
    """Fill the weights. Returns the number of directions in which the samples give no slope.

    From a weighted mean, each step of Gram-Schmidt cancels the miss along one more direction.
    """
    total = reach = 0.0
    for k in range(count):
        step = minus(row(centres, fit.samples[k]), point)
        offset = step[0] * spacing[0], step[1] * spacing[1], step[2] * spacing[2]
        fit.offsets[k, 0], fit.offsets[k, 1], fit.offsets[k, 2] = offset
        reach = max(reach, dot(offset, offset))
    for k in range(count):
        is_wall, offset = fit.samples[k] >= around.first_wall, row(fit.offsets, k)
        if again:
            fit.emphasis[k] *= _PLAYED_DOWN if fit.weights[k] < 0 and not is_wall else 1.0
        else:
            squared = dot(offset, offset) + _ROUNDING * reach if reach else 1.0
            fit.emphasis[k] = (_WALL_WEIGHT if is_wall else 1.0) / squared
        total += fit.emphasis[k]
    for k in range(count):
        fit.weights[k] = fit.emphasis[k] = fit.emphasis[k] / total
    for axis in range(3):
        fit.misses[axis] = 0.0
        for k in range(count):
            fit.misses[axis] += fit.emphasis[k] * fit.offsets[k, axis]
        for k in range(count):
            fit.offsets[k, axis] -= fit.misses[axis]
    done = missing = 0
    for _ in range(3):
        pivot, variance = 0, -1.0
        for axis in range(3):
            spread = -1.0 if done >> axis & 1 else _covariance(fit, count, axis, axis)
            if spread > variance:
                pivot, variance = axis, spread
        done |= 1 << pivot
        miss = fit.misses[pivot]
        if variance <= _ROUNDING**2 * reach or miss**2 > _FARTHEST**2 * variance:
            missing += miss**2 > _ROUNDING**2 * reach
            continue
        for k in range(count):
            fit.weights[k] -= miss / variance * fit.emphasis[k] * fit.offsets[k, pivot]
        for axis in range(3):
            if not done >> axis & 1:
                share = _covariance(fit, count, axis, pivot) / variance
                fit.misses[axis] -= share * miss
                for k in range(count):
                    fit.offsets[k, axis] -= share * fit.offsets[k, pivot]
    return missing


@helper
def _covariance(fit: _Fit, count: int, first: int, second: int) -> float:
    total = 0.0
    for k in range(count):
        total += fit.emphasis[k] * fit.offsets[k, first] * fit.offsets[k, second]
    return total
