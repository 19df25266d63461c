"""Performance, solution rate and violation rate against the number of training rows."""

from fairbound.experiments.config import run_config
from fairbound.experiments.plotting import plot_experiment, read_trials, summarize_trials
from fairbound.experiments.running import run_experiment

__all__ = ["plot_experiment", "read_trials", "run_config", "run_experiment", "summarize_trials"]
