"""Finite populations. A constraint's truth is a weighted mean over one, computed without fairbound.

A population is a table with one row per kind of person and their `share`. Its other columns are
the group `g`, the label `y`, and either a system's output `d` or features for a model.
"""

import itertools

import numpy as np
import pandas as pd
from scipy.special import expit, softmax


def draw(population, rows, rng, *, sort_by=()):
    """Independent draws, in the order drawn or sorted by some columns."""
    shares = population.share.to_numpy()
    table = population.take(rng.choice(len(shares), rows, p=shares / shares.sum()))
    return table.sort_values(list(sort_by)) if sort_by else table


def mean(population, values, where=True):
    return float(np.average(values, weights=population.share * where))


def by_group(population, values, where=True):
    groups = population.g.unique()
    return np.array([mean(population, values, (population.g == g) * where) for g in groups])


def worst_tenth(population, values):
    order = np.argsort(-values.to_numpy())
    shares = population.share.to_numpy()[order] / population.share.sum()
    taken = np.diff(np.minimum(shares.cumsum(), 0.1), prepend=0.0)
    return float(taken @ values.to_numpy()[order]) / 0.1


def listed(*kinds):
    """A population from (g, y, d, share) tuples."""
    return pd.DataFrame(kinds, columns=["g", "y", "d", "share"])


def decided(*groups, positive=0.5):
    """Hard decisions, from each group's (share, true positive rate, false positive rate)."""
    return listed(
        *(
            (g, y, d, share * base * (rate if d else 1 - rate))
            for g, (share, tpr, fpr) in enumerate(groups)
            for y, base, rate in ((1, positive, tpr), (0, 1 - positive, fpr))
            for d in (0, 1)
        )
    )


def scored():
    """Chances of a positive decision. Group 0 gets higher ones, and they predict the label."""
    return listed(
        *(
            (g, y, d, (0.6, 0.4)[g] * np.exp((1.0, -0.5)[g] * d) * (d if y else 1 - d))
            for g, y, d in itertools.product((0, 1), (0, 1), np.linspace(0.02, 0.98, 9))
        )
    )


def three_classes():
    """Hard decisions among three classes. Group 0 is more often put in class 2."""
    return listed(
        *(
            (g, y, d, 1 + 2 * (y == d) + 2 * (g == 0 and d == 2))
            for g, y, d in itertools.product((0, 1), range(3), range(3))
        )
    )


def predicted():
    """Numbers between 0 and 1, with predictions that run high for group 0."""
    grid = np.linspace(0, 1, 11)
    return listed(
        *(
            (g, y, d, np.exp(-(((d - y - (0.2, -0.1)[g]) / 0.4) ** 2)))
            for g, y, d in itertools.product((0, 1), grid, grid)
        )
    )


def rare_blunders():
    """Small errors, and one prediction in 33 as wrong as it can be."""
    small = ((0, 0.5, 0.5 + error, 0.97 / 5) for error in (-0.1, -0.05, 0.0, 0.03, 0.08))
    return listed(*small, (0, 0.0, 1.0, 0.03))


def applicants(labels):
    """Features that give the group away, and labels that favour group 0, so that fairness costs.

    `noise` predicts nothing, and lets a flexible model learn its rows by heart.
    """
    kinds = itertools.product((0, 1), np.linspace(-2, 2, 9), range(4), range(6), range(len(labels)))
    table = pd.DataFrame(kinds, columns=["g", "score", "region", "noise", "code"])
    merit = (1.5 * table.score + 1.5 - 3 * table.g).to_numpy()
    chances = softmax(np.outer(merit, np.linspace(0, 1, len(labels))), axis=1)
    region = expit((table.region - 1.5) * (2 * table.g - 1))
    table["y"] = np.take(labels, table.code)
    table["share"] = region * chances[np.arange(len(table)), table.code]
    return table.drop(columns="code")


def coin_flips(regions):
    """Labels that nothing predicts: every rule has an error rate of one half."""
    kinds = itertools.product([0], range(regions), (0, 1), [1.0])
    return pd.DataFrame(kinds, columns=["g", "region", "y", "share"])


def uneven_regions(regions):
    """Coin flips with a group of a tenth. The lower regions hold 25% of it, and 75% of the rest."""
    table = pd.concat([coin_flips(regions).assign(g=g) for g in (0, 1)], ignore_index=True)
    at_home = (table.region < regions / 2) == (table.g == 0)
    return table.assign(share=np.where(table.g, 0.1, 0.9) * np.where(at_home, 0.75, 0.25))
