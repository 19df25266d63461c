"""What is asked of a table: the settings, what outputs mean, and the one intake."""
