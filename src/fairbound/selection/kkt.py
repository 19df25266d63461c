"""An address that the manual of 0.1.0 gives."""

from fairbound.models.tuned import LeafModel as LeafModel
