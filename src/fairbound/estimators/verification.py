"""Check a fitted model against its certificate."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from fairbound.records.certificate import Certificate
from fairbound.records.verifying import Mismatch as Mismatch
from fairbound.records.verifying import certify_again


def verify(model: Any, X: Any, y: Any = None, *parts: Any, **roles: Any) -> Certificate:
    """Redo the safety test of a model's rule, and compare the outcome with its certificate.

    The other arguments are as they were given to `fit`. Nothing is trained and no attempt is spent:
    it is the same test of the same rule on the same rows. It cannot show that those rows were kept
    from training. It gives the certificate that the test gives now, or raises `Mismatch`, naming
    what differs: the table, or the model's rule, settings or certificate.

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
