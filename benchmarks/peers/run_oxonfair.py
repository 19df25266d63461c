"""OxonFair with inferred groups: boosting on two thirds of the rows, and tuning on the rest."""

import pickle
from pathlib import Path

from oxonfair import DataDict, FairPredictor, group_metrics
from sklearn.ensemble import HistGradientBoostingClassifier

METRICS = {"equalized_odds": "equalized_odds_max"}


def decide(X, y, groups, X_new, measure, limit, balanced):
    cut = 2 * len(y) // 3
    outcome, group = (
        HistGradientBoostingClassifier(random_state=0).fit(X[:cut], target[:cut])
        for target in (y, groups)
    )
    model = FairPredictor(outcome, DataDict(y[cut:], X[cut:], groups[cut:]), inferred_groups=group)
    objective = group_metrics.balanced_accuracy if balanced else group_metrics.accuracy
    model.fit(objective, getattr(group_metrics, METRICS.get(measure, measure)), limit)
    return model.predict({"data": X_new})


if __name__ == "__main__":
    jobs = pickle.loads(Path("job").read_bytes())
    Path("result").write_bytes(pickle.dumps([decide(*job) for job in jobs]))
