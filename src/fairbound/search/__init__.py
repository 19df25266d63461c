"""The search for rules, and forecasts. Any heuristic is allowed: no tested row is here to see."""
