"""Forecast a fit from the candidate rows alone."""
