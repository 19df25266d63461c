"""Accuracy, solution rate and violation rate against rows, on the GPA protocol."""

import argparse
import itertools
import time
import warnings

import gpa
import numpy as np
import pandas as pd

from fairbound import SeldonianClassifier


def trial(randomized, model, constraint, rows, number, **options):
    (pool, held_out), drawn = gpa.load(), gpa.draw(rows, number)
    classifier = SeldonianClassifier(
        gpa.MODELS[model], gpa.CONSTRAINTS[constraint], randomized=randomized, **options
    )
    began = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        returned = classifier.fit(
            drawn.X, drawn.y, sensitive_features=drawn.groups, units=None
        ).certificate_.passed
    seconds = time.process_time() - began
    majority = accuracy = gpa.accuracy(np.zeros(len(held_out.y)), held_out)
    broken = False
    if returned:
        accuracy = gpa.accuracy(classifier.predict_proba(held_out.X)[:, 1], held_out)
        broken = gpa.is_broken(constraint, classifier.predict_proba(pool.X)[:, 1], pool)
    return {
        "accuracy": accuracy,
        "returned": returned,
        "beats_constant": accuracy > majority,
        "broken": broken,
        "seconds": seconds,
    }


def run(randomized, models, rows, trials, **options):
    keys = list(itertools.product(models, gpa.CONSTRAINTS, rows, trials))
    index = pd.MultiIndex.from_tuples(keys, names=["model", "constraint", "rows", "trial"])
    return pd.DataFrame([trial(randomized, *key, **options) for key in keys], index=index)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["logistic", "tree"], choices=gpa.MODELS)
    parser.add_argument("--rows", nargs="+", type=int, default=[300, 1000, 3000, 10_000, gpa.POOL])
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--first-trial", type=int, default=0)
    options = parser.parse_args()
    trials = range(options.first_trial, options.first_trial + options.trials)
    for randomized in (True, False):
        results = run(randomized, options.models, options.rows, trials)
        print(f"\n{'Randomized' if randomized else 'Deterministic'}: held-out accuracy")
        print(results.accuracy.groupby(["model", "rows"]).mean().unstack().round(4))
        print(f"Returned and broken: {results.broken.sum()} of {len(results)} fits")
    print("\nDeterministic: share of trials with a model that beats the best constant")
    print(results.beats_constant.groupby(["model", "constraint", "rows"]).mean().unstack())


if __name__ == "__main__":
    main()
