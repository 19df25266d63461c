"""What a learner is given in one trial."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fairbound import Dataset, Population


class Draw(NamedTuple):
    """The rows to train on, at `positions` in the pool; and `everyone`'s features, to predict."""

    data: Dataset
    positions: NDArray[Any]
    pool: Population
    everyone: Any
    select: Callable[[Any], Any]  # Picks the columns that a baseline may read.
    constraint: Any
    delta: float
    seed: int
