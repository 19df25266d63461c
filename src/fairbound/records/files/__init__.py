"""Model files that hold no code and no training rows."""
