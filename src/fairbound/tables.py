"""Tables in files: reading them as people save them, and writing results safely."""

from fairbound.data.tables.dialect import Dialect
from fairbound.data.tables.labels import labels_from
from fairbound.data.tables.reading import read_table
from fairbound.data.tables.writing import atomic_path, check_output, write_predictions

__all__ = "Dialect", "atomic_path", "check_output", "labels_from", "read_table", "write_predictions"
