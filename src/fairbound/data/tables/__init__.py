"""Tables in files: reading them as people save them, and writing results safely."""

from fairbound.data.tables.dialect import Dialect
from fairbound.data.tables.labels import (
    is_condition,
    join_labels,
    labels_from,
    numbers_from,
    respelled,
)
from fairbound.data.tables.metadata import Metadata, read_metadata
from fairbound.data.tables.reading import count_rows, read_cases, read_table
from fairbound.data.tables.text import MissingColumn
from fairbound.data.tables.writing import atomic_path, check_output, write_predictions

__all__ = [
    "Dialect",
    "Metadata",
    "MissingColumn",
    "atomic_path",
    "check_output",
    "count_rows",
    "is_condition",
    "join_labels",
    "labels_from",
    "numbers_from",
    "read_cases",
    "read_metadata",
    "read_table",
    "respelled",
    "write_predictions",
]
