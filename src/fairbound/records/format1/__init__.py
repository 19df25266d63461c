"""Files of format 1, which release 0.1.0 wrote. Users' files depend on this package."""
