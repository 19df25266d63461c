"""Propose rules from candidate rows alone, forecast a fit, and describe a test once it is over."""
