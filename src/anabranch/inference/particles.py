"""Many assignments at once, in Numba: sequential Monte Carlo and Gibbs sweeps."""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np
from jaxtyping import Float, Int

from anabranch.arrays import Array
from anabranch.formats.uai import Factor

Values = Int[np.ndarray, "variables particles"]
RESAMPLE_EVERY = 4
# Sums may be reordered, but infinities must stay.
kernel = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz", "arcp"})


class Tables(NamedTuple):
    """For each variable, signed log-tables that add up to a number for each of its values."""

    sizes: Int[np.ndarray, " variables"]
    first: Int[np.ndarray, " variables+1"]  # of each variable's tables
    rows: Int[np.ndarray, "tables 5"]  # offset, own stride, sign, first and last link
    links: Int[np.ndarray, "links 2"]  # another variable, and its stride
    entries: Float[np.ndarray, " entries"]


class Weights(NamedTuple):
    """One hidden layer on a running sum of embeddings, so that a step costs O(width)."""

    embedding: Float[Array, "steps values width"]
    bias: Float[Array, "steps width"]
    heads: Float[Array, "steps values+1 width"]  # the logits, then the log-flow


def pack(sizes: Sequence[int], terms: Sequence[Sequence[tuple[Factor, int]]]) -> Tables:
    rows, links, entries, offsets, end = [], list[tuple[int, int]](), [np.zeros(0, "f")], {}, 0
    for variable, own in enumerate(terms):
        for (scope, table), sign in own:
            if id(table) not in offsets:
                offsets[id(table)], end = end, end + table.size
                entries.append(np.float32(table).ravel())
            steps = np.cumprod([1, *table.shape[::-1]])[-2::-1]
            strides, start = dict(zip(scope, steps.tolist(), strict=True)), len(links)
            stride = strides.pop(variable, 0)
            links += strides.items()
            rows.append((offsets[id(table)], stride, sign, start, len(links)))
    return Tables(
        np.array(sizes),
        np.cumsum([0, *map(len, terms)]),
        np.array(rows, np.int64).reshape(-1, 5),
        np.array(links, np.int32).reshape(-1, 2),
        np.concatenate(entries),
    )


def touching(sizes: Sequence[int], factors: Sequence[Factor]) -> Tables:
    """The tables that a Gibbs sweep needs."""
    terms: list[list[tuple[Factor, int]]] = [[] for _ in sizes]
    for scope, table in factors:
        near_zero = Factor(scope, table - table.max())
        for variable in scope:
            terms[variable].append((near_zero, 1))
    return pack(sizes, terms)


@kernel
def gains(tables: Tables, variable: int, values: Values) -> Float[np.ndarray, "size particles"]:
    count = values.shape[1]
    total, index = np.zeros((tables.sizes[variable], count), np.float32), np.empty(count, np.uint32)
    for j in range(tables.first[variable], tables.first[variable + 1]):
        offset, own_stride, sign, start, end = tables.rows[j]
        index[:] = 0
        for link in range(start, end):
            other, stride = values[tables.links[link, 0]], tables.links[link, 1]
            for n in range(count):
                index[n] += np.uint32(stride * other[n])
        for k in range(len(total)):
            entries, row = tables.entries[offset + k * own_stride :], total[k]
            for n in range(count):
                row[n] += np.float32(sign) * entries[index[n]]
    return total


@kernel
def gains_along(
    tables: Tables, order: Int[np.ndarray, " steps"], values: Values, most: int
) -> Float[np.ndarray, "steps most particles"]:
    every = np.full((len(order), most, values.shape[1]), -np.inf, np.float32)
    for t, variable in enumerate(order):
        found = gains(tables, variable, values)
        for k in range(len(found)):
            for n in range(values.shape[1]):
                every[t, k, n] = found[k, n]
    return every


@kernel
def _choose(logits: Float[np.ndarray, "size particles"], n: int, uniform: float) -> int:
    """Draws from column n, and leaves the chances in it. Gives -1 at a dead end."""
    top, total, choice = np.float32(-np.inf), np.float32(0), -1
    for k in range(len(logits)):
        top = logits[k, n] if logits[k, n] > top else top
    if not np.isfinite(top):
        return -1
    for k in range(len(logits)):
        logits[k, n] = 1 if logits[k, n] == top else np.exp(logits[k, n] - top)
        total += logits[k, n]
    for k in range(len(logits)):
        logits[k, n] /= total
        choice = k if uniform >= 0 and logits[k, n] > 0 else choice
        uniform -= logits[k, n]
    return choice


@kernel
def _copy_lanes(rows: np.ndarray, ancestors: Int[np.ndarray, " particles"]) -> None:
    spare = np.empty(len(ancestors), rows.dtype)
    for row in rows:
        for n in range(len(spare)):
            spare[n] = row[ancestors[n]]
        for n in range(len(spare)):
            row[n] = spare[n]


@kernel
def _resampled(
    log_weights: Float[np.ndarray, " particles"], least: float, uniform: float
) -> tuple[Int[np.ndarray, " particles"], float]:
    """Systematic ancestors, and the log of the mean weight; none while the weights are even."""
    count, top, total, squares = len(log_weights), -1e300, 0.0, 0.0
    for value in log_weights:
        top = max(top, value)
    weights = np.empty(count, np.float32)
    for n in range(count):
        weights[n] = np.exp(np.float32(log_weights[n] - top))
        total, squares = total + weights[n], squares + weights[n] ** 2
    ancestors, taken, reached = np.zeros(count, np.uint32), 0, 0.0
    if total == 0 or total**2 >= least * count * squares:
        return ancestors[:0], 0.0
    for n in range(count):
        reached += weights[n]
        while taken < count and (taken + uniform) * total < reached * count:
            ancestors[taken], taken = n, taken + 1
    for n in range(taken, count):
        ancestors[n] = ancestors[taken - 1]
    return ancestors, top + np.log(total / count)


@kernel
def _outputs(
    net: Weights, t: int, hidden: Float[np.ndarray, "particles width"]
) -> Float[np.ndarray, "values+1 particles"]:
    heads, bias = net.heads[t], net.bias[t]
    outputs = np.empty((len(heads), len(hidden)), np.float32)
    for k in range(len(heads)):
        for n in range(len(hidden)):
            total = np.float32(0)
            for h in range(len(bias)):
                unit = hidden[n, h] + bias[h]
                total += heads[k, h] * (unit if unit > 0 else np.float32(0))
            outputs[k, n] = total
    return outputs


@kernel
def assign(
    tables: Tables,
    order: Int[np.ndarray, " variables"],
    net: Weights,
    count: int,
    least: float,
    rng: np.random.Generator,
) -> tuple[Values, Float[np.ndarray, " particles"]]:
    """Assignments, and log-weights whose mean weight is unbiased for Z over the guide's Z.

    It resamples when the effective share of the particles is under `least`.
    """
    values, log_weights = np.zeros((len(tables.sizes), count), np.int16), np.zeros(count)
    width = net.bias.shape[1]
    hidden, tilted = np.zeros((count, width), np.float32), np.empty(count)
    for t, variable in enumerate(order):
        is_learned = t < len(net.bias)
        outputs = _outputs(net, t, hidden) if is_learned else np.zeros((1, count), np.float32)
        if t % RESAMPLE_EVERY == 0:
            # The learned flow only decides who is resampled, so no error in it biases the weights.
            for n in range(count):
                tilted[n] = log_weights[n] + outputs[-1, n]
            ancestors, log_mean = _resampled(tilted, least, rng.random())
            if len(ancestors):
                _copy_lanes(values, ancestors)
                _copy_lanes(outputs, ancestors)
                old = hidden.copy()
                for n in range(count):
                    log_weights[n] = log_mean - outputs[-1, n]
                    for h in range(width):
                        hidden[n, h] = old[ancestors[n], h]
        gain = gains(tables, variable, values)
        logits = gain.copy()
        for k in range(len(logits) * is_learned):
            for n in range(count):
                logits[k, n] += outputs[k, n]
        for n in range(count):
            k = _choose(logits, n, rng.random()) if log_weights[n] > -np.inf else -1
            if k < 0:
                log_weights[n] = -np.inf
                continue
            values[variable, n] = k
            log_weights[n] += gain[k, n] - np.log(logits[k, n])
            for h in range(width * is_learned):
                hidden[n, h] += net.embedding[t, k, h]
    return values, log_weights


@kernel
def sweep(
    tables: Tables, values: Values, beta: float, rng: np.random.Generator
) -> Float[np.ndarray, " particles"]:
    """Redraws each variable given the rest, under R^beta. Gives the changes of log R."""
    change = np.zeros(values.shape[1])
    for variable in range(len(values)):
        gain = gains(tables, variable, values)
        logits = gain * np.float32(beta)
        for n in range(values.shape[1]):
            k = _choose(logits, n, rng.random())
            if k >= 0:
                change[n] += gain[k, n] - gain[values[variable, n], n]
                values[variable, n] = k
    return change


@kernel
def weighted_counts(
    sizes: Int[np.ndarray, " variables"], values: Values, log_weights: Float[np.ndarray, " n"]
) -> tuple[float, Float[np.ndarray, " values"]]:
    """The log of the total weight, and the share of it that each value of each variable has."""
    top, shares, start = log_weights.max(), np.zeros(sizes.sum()), 0
    if not np.isfinite(top):
        return -np.inf, shares
    weights = np.exp(log_weights - top)
    for variable, size in enumerate(sizes):
        for n, weight in enumerate(weights):
            shares[start + values[variable, n]] += weight
        start += size
    return top + np.log(weights.sum()), shares / weights.sum()
