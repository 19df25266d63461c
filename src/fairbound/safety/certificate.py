"""An address that the manual of 0.1.0 gives."""

from fairbound.records.results import ConstraintResult as ConstraintResult
from fairbound.search.diagnosis import Diagnosis as Diagnosis
