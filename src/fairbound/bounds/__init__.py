"""Confidence bounds on the mean of independent, bounded values."""

from fairbound.bounds._checks import check_delta
from fairbound.bounds._exact import MOST_ROWS, ExactBound, Fraction, Share
from fairbound.bounds._inequality import Inequality
from fairbound.bounds._intervals import confidence_interval, doubled_interval, two_term_interval
from fairbound.bounds._registry import INEQUALITIES, get_inequality

__all__ = [
    "INEQUALITIES",
    "MOST_ROWS",
    "ExactBound",
    "Fraction",
    "Inequality",
    "Share",
    "check_delta",
    "confidence_interval",
    "doubled_interval",
    "get_inequality",
    "two_term_interval",
]
