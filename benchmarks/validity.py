"""Count false certificates against known truths, and show that injected faults are caught.

Prints Markdown. Exits with 1 if a finite-sample inequality errs more often than delta, beyond
simulation error, or if a fault goes unnoticed.
"""

import argparse
import sys
from collections import Counter

from joblib import Parallel, delayed
from validation.audits import AUDITS
from validation.faults import FAULTS
from validation.fits import FITS
from validation.running import DELTA, most_errors, run
from validation.units import UNITS

from fairbound.errors import as_tuple

RIGOROUS = ("auto", "gaffke", "betting", "bernstein", "hoeffding", "bound")
OTHERS = ("t-test", "returned")
FAULT_TRIALS = 200  # Faults err so often that this many show them.


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


class Benchmark:
    def __init__(self, trials, workers, only):
        self.trials, self.workers, self.only = trials, workers, only
        self.failures, self.seconds = [], 0.0

    def wanted(self, name):
        return any(part in name for part in self.only)

    def count(self, names, trials):
        for name in filter(self.wanted, names):
            parts = (range(first, trials, self.workers) for first in range(self.workers))
            counts = sum(Parallel(self.workers)(delayed(run)(name, p) for p in parts), Counter())
            self.seconds += counts["seconds"]
            exceeds = any(counts[key] > most_errors(trials) for key in RIGOROUS)
            if exceeds != (name in FAULTS):
                self.failures.append(name)
            yield name, {key: f"{counts[key] / trials:.2%}" for key in (*RIGOROUS, *OTHERS)}

    def report(self):
        allowed = most_errors(self.trials) / self.trials
        print(
            f"{self.trials:,} trials a case at delta {DELTA}; up to {allowed:.2%} is within error."
        )
        columns = (*RIGOROUS[:-1], "t-test", "bound")
        header("Audit", "Constraint", "Rows", *columns[:-1], "`bound` misses")
        for name, rates in self.count(AUDITS, self.trials):
            case = AUDITS[name]
            claim = f"`{case.claim} {case.value:.3g}`".replace("|", "\\|")
            row(name, claim, f"{case.rows:,}", *(rates[key] for key in columns))
        header("Whole fit", "Constraint", "Rows", "Returned", "Returned and broken")
        for name, rates in self.count(FITS, self.trials):
            texts = as_tuple(FITS[name].model.constraints)
            claim = ", ".join(f"`{text}`" for text in texts).replace("|", "\\|")
            row(name, claim, f"{FITS[name].rows:,}", rates["returned"], rates["auto"])
        header("People with several rows", "Constraint", "People", "Certified", "Wrongly")
        for name, rates in self.count(UNITS, self.trials):
            case = UNITS[name]
            row(name, f"`{case.constraint}`", f"{case.rows:,}", rates["returned"], rates["auto"])
        header("Injected fault", "Case", "Trials", "False certificates", "Caught")
        for fault, (case, *_, effort) in FAULTS.items():
            trials = min(self.trials, FAULT_TRIALS) * effort
            for name, rates in self.count([fault], trials):
                caught = "NO" if name in self.failures else "yes"
                row(name, case, f"{trials:,}", rates["auto"], caught)
        print(f"\nFailed: {', '.join(self.failures) or 'none'}. CPU time: {self.seconds:.0f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="trials for each case")
    parser.add_argument("--workers", type=int, default=1, help="processes")
    parser.add_argument(
        "--only", nargs="+", default=[""], help="run what has one of these in its name"
    )
    options = parser.parse_args()
    if min(options.trials, options.workers) < 1:
        parser.error("--trials and --workers must be at least 1.")
    benchmark = Benchmark(options.trials, options.workers, options.only)
    if not any(map(benchmark.wanted, (*AUDITS, *FITS, *UNITS, *FAULTS))):
        parser.error(f"No case or fault has any of {options.only} in its name.")
    benchmark.report()
    return bool(benchmark.failures)


if __name__ == "__main__":
    sys.exit(main())
