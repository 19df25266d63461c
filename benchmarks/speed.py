"""Time fairbound beside its peers and beside plain scikit-learn, and print a Markdown table.

Installs each peer in an environment of its own. Needs Linux, for peak memory.
"""

import argparse
import sys
import traceback
import warnings
from functools import partial
from pathlib import Path

import betting
import forecast
import gpa
from threadpoolctl import threadpool_limits
from timing import large, table
from timing.meters import hardware
from timing.real import Real

METHOD = """\
Times are CPU seconds on one thread, after a warm-up, and the median of repeats where a call is
quick. Start-up is in elapsed seconds. The Parquet audit sums all of DuckDB's threads. Peak memory
is the whole of a fresh process, with its data. Fits on GPA use the pool and the constraint named
in the row, and fits on Adult use `demographic_parity(sex) <= 0.1`. Accuracy is the expected
accuracy on held-out rows. fairbound tests on 60% of the rows, as the Toolkit does, but in the rows
for a default fit. Its other settings are the defaults, but for KKT, which follows the Toolkit's
tutorial."""


def betting_rows():
    work = f"Betting interval on {betting.ROWS:,} values against a Python loop"
    yield table.row(work, *table.faster_by(betting.ratio(), 200))


def forecast_rows():
    fits = forecast.cost_of_many("boosted")
    yield table.row(
        "Forecast of 10 constraints on intersections", f"{fits:.1f} fits", "<= 4", fits <= 4
    )


def cases(folder, *, quick):
    real, million = Real(folder, quick=quick), 10_000 if quick else 1_000_000
    toolkit, kkt = {"tree": 100, "forest": 300, "logistic": 50}, {"tree": 30, "forest": 100}
    return {
        **{f"toolkit-{name}": partial(real.toolkit, name, toolkit[name]) for name in toolkit},
        **{f"kkt-{name}": partial(real.kkt, name, kkt[name]) for name in kkt},
        **{f"plain-{name}": partial(real.plain, name) for name in toolkit},
        "default-fit": real.default_fit,
        "plain-adult": real.plain_adult,
        "fairlearn-tree": real.fairlearn_tree,
        "fairlearn-adult": real.fairlearn_adult,
        "fair-seldonian": real.fair_seldonian,
        "betting": betting_rows,
        **{f"predict-{name}": partial(real.predict, name) for name in [*gpa.MODELS, "boosted"]},
        "large-audit": partial(large.audit_rows, 10 * million),
        "large-tree": partial(large.tree_rows, 10 * million),
        "large-parquet": partial(large.parquet_rows, 100 * million),
        "audit-groups": partial(large.groups_rows, 50_000),
        "forecast": forecast_rows,
        "start-up": large.start_up_rows,
        "start-up-small-file": large.small_file_rows,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), metavar="DIR")
    parser.add_argument(
        "--only", nargs="+", default=[""], help="cases whose names hold any of these"
    )
    parser.add_argument("--quick", action="store_true", help="small sizes, to try the cases out")
    options = parser.parse_args()
    known = cases(options.peers, quick=options.quick)
    if unknown := [part for part in options.only if not any(part in name for name in known)]:
        parser.error(f"No case matches {', '.join(unknown)}. There are: {', '.join(known)}.")
    print(table.HEADER)
    crashed = False
    for name in [name for name in known if any(part in name for part in options.only)]:
        try:
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                for line in known[name]():
                    print(line, flush=True)
        except Exception:  # One broken case should not cost the minutes that the rest take.
            traceback.print_exc()
            print(table.row(name, "crashed", met=False), flush=True)
            crashed = True
    print(f"\n{hardware()}.\n\n{METHOD}")
    if options.quick:
        print("\nThis was a --quick run: the targets do not apply at its sizes.")
    sys.exit(crashed)


if __name__ == "__main__":
    main()
