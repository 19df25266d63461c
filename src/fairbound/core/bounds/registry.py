"""The inequalities, by name."""

from fairbound.core.bounds import Inequality
from fairbound.core.bounds.classic import Bernstein, Betting, Hoeffding, StudentT
from fairbound.core.bounds.gaffke import Auto, Gaffke

_ALL = Auto(), Gaffke(), Betting(), Bernstein(), Hoeffding(), StudentT()
INEQUALITIES: dict[str, Inequality] = {inequality.name: inequality for inequality in _ALL}
