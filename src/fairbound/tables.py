"""Tables in files: reading them as people save them, and writing results safely."""

from fairbound.data.tables.labels import labels_from, respelled
from fairbound.data.tables.reading import count_rows, read_cases, read_table
from fairbound.data.tables.writing import atomic_path, check_output, write_predictions
from fairbound.data.values.text import Dialect

__all__ = ["Dialect", "count_rows", "labels_from", "read_cases", "read_table", "respelled"]
__all__ += ["atomic_path", "check_output", "write_predictions"]
