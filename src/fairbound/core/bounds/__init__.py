"""Confidence bounds on the mean of independent, bounded values."""
