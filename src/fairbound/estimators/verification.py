"""Check a fitted model against its certificate."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from fairbound.records.certificate import Certificate
from fairbound.records.verifying import Mismatch as Mismatch
from fairbound.records.verifying import certify_again


def verify(model: Any, X: Any, y: Any = None, *parts: Any, **roles: Any) -> Certificate:
    """Redo the safety test of a model's rule, and compare the outcome with its certificate.

    Nothing is trained and no attempt is spent: it is the same test of the same rule on the same
    rows. It cannot show that those rows were kept from training.

    Parameters
    ----------
    model : SeldonianClassifier or SeldonianRegressor
        Fitted, or loaded from a file. It is left as it is.
    X, y, *parts, **roles
        As they were given to `fit`.

    Returns
    -------
    Certificate
        The one that the test gives now.

    Raises
    ------
    Mismatch
        Naming what differs: the table, or the model's rule, settings or certificate. Also if the
        model was never certified.

    Examples
    --------
    >>> import pandas as pd
    >>> from fairbound import SeldonianClassifier
    >>> X, y = pd.DataFrame({"score": [0, 1] * 200}), ["no", "yes"] * 200
    >>> model = SeldonianClassifier(constraints="ERR <= 0.2").fit(X, y)
    >>> verify(model, X, y).passed
    True
    """
    check_is_fitted(model, "certificate_")
    return certify_again(model, model._spec(), model._dataset(X, y, *parts, **roles))
