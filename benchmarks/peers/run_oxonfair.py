"""OxonFair with inferred groups: boosting on two thirds of the rows, and tuning on the rest."""

from oxonfair import DataDict, FairPredictor, group_metrics
from sklearn.ensemble import HistGradientBoostingClassifier

from peers import serve

METRICS = {"equalized_odds": "equalized_odds_max"}


def fit(X, y, groups, *, measure, limit, balanced=False):
    cut = 2 * len(y) // 3
    outcome, group = (
        HistGradientBoostingClassifier(random_state=0).fit(X[:cut], target[:cut])
        for target in (y, groups)
    )
    model = FairPredictor(outcome, DataDict(y[cut:], X[cut:], groups[cut:]), inferred_groups=group)
    objective = group_metrics.balanced_accuracy if balanced else group_metrics.accuracy
    model.fit(objective, getattr(group_metrics, METRICS.get(measure, measure)), limit)
    return lambda X: model.predict({"data": X})


if __name__ == "__main__":
    serve(fit)
