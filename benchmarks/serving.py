"""Time a fitted default model beside scikit-learn's own boosting, and print a Markdown table.

Both are fitted on Adult, and predict from the same frames. Times are CPU seconds on one thread,
and each ratio is of the least of several turns, taken in alternation.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from fairbound import SeldonianClassifier, save
from fairbound.models.portable.converting import portable

ADULT = Path(__file__).resolve().parents[2] / "shared" / "data" / "adult.data"


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def compare(work, ours, theirs, *, turns, calls=1):
    least = [float("inf")] * 2
    for _ in range(turns):
        for side, function in enumerate((ours, theirs)):
            start = cpu_seconds()
            for _ in range(calls):
                function()
            least[side] = min(least[side], (cpu_seconds() - start) / calls)
    times = " | ".join(f"{1000 * seconds:,.2f} ms" for seconds in least)
    print(f"| {work} | {times} | {least[0] / least[1]:.2f} |", flush=True)


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def main(rows):
    table = pd.read_csv(ADULT, skipinitialspace=True, na_values="?")
    X, y = table.drop(columns="outcome"), table["outcome"]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    model = SeldonianClassifier(constraints="demographic_parity(sex) <= 0.1").fit(X, y)
    plain = HistGradientBoostingClassifier(random_state=0).fit(X, y)
    one, many = X[:1], X.sample(rows, replace=True, random_state=0)

    print("| Work | fairbound | scikit-learn | Ratio |\n|---|---|---|---|")
    compare("One row", lambda: model.predict(one), lambda: plain.predict(one), turns=9, calls=20)
    compare(f"{rows:,} rows", lambda: model.predict(many), lambda: plain.predict(many), turns=2)

    reader = type(model.reader_)(**model.reader_.__getstate__() | {"estimator": model.estimator_})
    coded = model.columns_.features(X)
    work = "Converting and checking the model, beside a plain fit"
    compare(work, lambda: portable(reader, coded), lambda: plain.fit(X, y), turns=2)

    with TemporaryDirectory() as folder:
        save(model, path := Path(folder, "adult.model"))
        X[:100].to_csv(cases := Path(folder, "cases.csv"), index=False)
        predict = python("-m", "fairbound", "predict", path, cases)
        work = "`fairbound predict` on 100 rows, beside importing `sklearn.ensemble`"
        compare(work, predict, python("-c", "import sklearn.ensemble"), turns=5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with threadpool_limits(1):
        main(parser.parse_args().rows)
