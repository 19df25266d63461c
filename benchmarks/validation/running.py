"""Run seeded trials, and judge the count of errors."""

import time
import zlib
from collections import Counter
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
from scipy.stats import binom
from threadpoolctl import threadpool_limits

from validation.audits import AUDITS
from validation.faults import FAULTS
from validation.fits import FITS
from validation.units import UNITS

DELTA = 0.05
CASES = AUDITS | FITS | UNITS


def run(name, trials):
    """Count the outcomes of a case, or of a fault's case with it injected, and the CPU seconds.

    `trials` is a range. Each trial has its own seed, so the counts do not depend on the workers.
    """
    fault = FAULTS.get(name)
    case = fault.case if fault else name
    counts, start = Counter(), time.process_time()
    # The diagnosis explains a failure after the verdict, and would take a third of the time.
    no_diagnosis = patch("fairbound.records.certifying.diagnose", lambda *args, **kwargs: None)
    with threadpool_limits(1), no_diagnosis, fault.injected() if fault else nullcontext():
        for trial in trials:
            outcome = CASES[case].trial(np.random.default_rng([zlib.crc32(case.encode()), trial]))
            counts.update({key: int(happened) for key, happened in outcome.items()})
    counts["seconds"] = time.process_time() - start
    return counts


def most_errors(trials):
    """The count that a test erring at exactly delta exceeds less than once in 1,000 runs."""
    return int(binom.isf(0.001, trials, DELTA))
