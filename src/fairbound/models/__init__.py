"""Fitted models, and the rules on top of them: all that runs when a row is decided."""
