"""Speed and peak memory on millions of rows, and at start-up. Each runs in a fresh process."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from timing import synthetic
from timing.meters import CHILD, GIB, command, fresh, peak_memory, restart_peak, timed
from timing.table import Run, row, within

ODDS = "equalized_odds(group) <= 0.1"


def memory(work, peak, most, *runs):
    return row(work, f"{peak / GIB:.2f} GiB", f"<= {most} GiB", peak <= most * GIB, *runs)


def measure_audit(rows, dtype):
    from fairbound import audit

    def ours(log):
        return audit(log.y, log.decision, sensitive_features=log.group, constraints=ODDS)

    log = synthetic.decisions(rows, groups=5).astype({"group": dtype})
    ours(log[:1000])
    restart_peak()
    seconds, _ = timed(lambda: ours(log))
    peak = peak_memory()
    return seconds, timed(lambda: log.groupby(["group", "y"]).decision.mean())[0], peak


def audit_rows(rows):
    for dtype in ("str", "category"):
        ours, grouping, peak = fresh(measure_audit, rows, dtype)
        work = f"`audit` of {rows:,} rows, 5 groups as `{dtype}`"
        yield within(f"{work}, against a group-by", Run(ours), Run(grouping), 3)
        yield memory(f"{work}: peak memory", peak, 1.5)


def groups_rows(rows):
    from fairbound import audit

    def run(groups):
        log = synthetic.decisions(rows, groups=groups)
        options = {"sensitive_features": log.group, "constraints": ODDS}
        return Run(timed(lambda: audit(log.y, log.decision, **options))[0])

    yield within(f"`audit` of {rows:,} rows: 50 groups against 2", run(50), run(2), 25)


def measure_tree(rows):
    from sklearn.tree import DecisionTreeClassifier

    from fairbound import SeldonianClassifier

    def labelled(rows, seed):
        X, group, merit = synthetic.people(rows, columns=20, seed=seed)
        return X, (merit > 0).astype(int), group

    def ours(X, y, group):
        model = SeldonianClassifier(tree, "demographic_parity(group) <= 0.1")
        return model.fit(X, y, sensitive_features={"group": group})

    tree = DecisionTreeClassifier(max_depth=5, random_state=0)
    data, held_out = labelled(rows, 0), labelled(50_000, 1)
    ours(*held_out)
    restart_peak()
    certified = timed(lambda: ours(*data))
    peak = peak_memory()
    plain = timed(lambda: tree.fit(*data[:2]))
    runs = [(seconds, model.score(*held_out[:2])) for seconds, model in (certified, plain)]
    return runs, peak, sum(part.nbytes for part in data)


def tree_rows(rows):
    runs, peak, size = fresh(measure_tree, rows)
    work = f"Tree on {rows:,} rows by 20 columns"
    yield within(f"{work} against a plain fit", *(Run(*run) for run in runs), 1)
    measured = f"{peak / size:.2f}x the data's {size / GIB:.2f} GiB"
    yield row(f"{work}: peak memory", measured, "<= 2.5x", peak <= 2.5 * size)


def parquet_rows(rows):
    import duckdb

    log = duckdb.sql(
        f"""select 'g' || floor(5 * random())::int as "group", range % 2 as y,
        (range + (random() < 0.2)::int) % 2 as decision from range({rows})"""
    )
    with tempfile.TemporaryDirectory() as scratch:
        path = str(Path(scratch, "log.parquet"))
        log.write_parquet(path)
        options = "--target", "y", "--prediction", "decision", "--constraint", ODDS
        done = fresh(command, "audit", path, *options)
    work = f"`fairbound audit` of {rows:,} rows of Parquet: peak memory"
    yield memory(work, done["peak"], 2, Run(done["seconds"]))


def elapsed(*arguments):
    """The time of a new interpreter with its bytecode cached, as it is after installation."""
    with tempfile.TemporaryDirectory() as bytecode:
        env = CHILD | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
        words = [sys.executable, *arguments]
        run = partial(subprocess.run, words, check=True, env=env, capture_output=True)
        run()
        return Run(timed(run, clock=time.perf_counter)[0])


def small_file_rows():
    from fairbound import SeldonianClassifier, save

    X, y = synthetic.table(2000)
    imported = elapsed("-c", "import sklearn.ensemble")
    with tempfile.TemporaryDirectory() as scratch:
        model, data = Path(scratch, "model"), Path(scratch, "table.csv")
        save(SeldonianClassifier(None, "demographic_parity(group) <= 0.3").fit(X, y), model)
        X.assign(y=y, decision=y).to_csv(data, index=False)
        audit = data, "--target", "y", "--prediction", "decision", "--constraint", ODDS
        for name, arguments in {"predict": (model, data), "audit": audit}.items():
            work = f"`fairbound {name}` on a small file against `import sklearn.ensemble`"
            yield within(work, elapsed("-m", "fairbound", name, *arguments), imported, 0.7)


def start_up_rows():
    helped = elapsed("-m", "fairbound", "--help")
    yield row(
        "`fairbound --help`", f"{helped.seconds:.2f} s", "<= 0.3 s", helped.seconds <= 0.3, helped
    )
    trees = elapsed("-c", "import sklearn.tree")
    imports = {"import fairbound": 1.2, "from fairbound import SeldonianClassifier": None}
    for statement, most in imports.items():
        work = f"`{statement}` against `import sklearn.tree`"
        yield within(work, elapsed("-c", statement), trees, most)
