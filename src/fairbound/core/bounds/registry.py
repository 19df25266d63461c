"""The inequalities, by name."""

from fairbound.core.bounds.betting import Betting
from fairbound.core.bounds.classic import Bernstein, Hoeffding, StudentT
from fairbound.core.bounds.gaffke import Auto, Gaffke
from fairbound.core.bounds.inequality import Inequality

_ALL = Auto(), Gaffke(), Betting(), Bernstein(), Hoeffding(), StudentT()
INEQUALITIES: dict[str, Inequality] = {inequality.name: inequality for inequality in _ALL}
