"""The inequalities, by name."""

from fairbound.bounds._betting import Betting
from fairbound.bounds._classic import Bernstein, Hoeffding, StudentT
from fairbound.bounds._gaffke import Auto, Gaffke
from fairbound.bounds._inequality import Inequality

INEQUALITIES: dict[str, Inequality] = {
    inequality.name: inequality
    for inequality in (Auto(), Gaffke(), Betting(), Bernstein(), Hoeffding(), StudentT())
}


def get_inequality(name: str) -> Inequality:
    """Look up an inequality.

    Parameters
    ----------
    name : str
        A key of `INEQUALITIES`.

    Returns
    -------
    Inequality

    Examples
    --------
    >>> get_inequality("t-test").distribution_free
    False
    """
    if not isinstance(name, str) or name not in INEQUALITIES:
        raise ValueError(
            f"Unknown inequality {name!r}. Use one of: {', '.join(map(repr, INEQUALITIES))}."
        )
    return INEQUALITIES[name]
