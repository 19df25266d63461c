"""The names under which fairbound's own classes are stored.

A file holds these names and the classes' field names, never a module path, so a class may move or
be renamed. Released files must keep opening: never change a name here or the meaning of a field,
and give every new field a default. A class is imported only for a file that holds one.
"""

CLASSES = {
    "classifier": "estimators.supervised:SeldonianClassifier",
    "regressor": "estimators.supervised:SeldonianRegressor",
    "policy": "estimators.policy:SeldonianPolicy",
    "columns": "data.withholding:Columns",
    "schema": "data.values.schema:Schema",
    "portable": "models.portable.model:Portable",
    "trees": "models.portable.trees:Trees",
    "feature": "models.tracing:Feature",
    "basis": "models.basis:Basis",
    "calibration": "models.readers:Calibration",
    "score-reader": "models.readers:ScoreReader",
    "leaf-reader": "models.readers:LeafReader",
    "points-reader": "models.rules:PointsReader",
    "ensemble-reader": "models.tuned:EnsembleReader",
    "feature-reader": "models.tuned:FeatureReader",
    "state-reader": "models.policies:StateReader",
    "reward-reader": "models.policies:RewardReader",
    "policy-rule": "models.policies:PolicyRule",
    "cutoff-rule": "models.rules:CutoffRule",
    "leaf-rule": "models.rules:LeafRule",
    "cost-rule": "models.rules:CostRule",
    "chance-rule": "models.rules:ChanceRule",
    "shrunk-rule": "models.rules:Shrunk",
    "linear-rule": "models.rules:LinearRule",
    "leaf-values": "models.rules:LeafValues",
    "tuned-rule": "models.tuned:TunedRule",
    "tuned-leaves": "models.tuned:Leaves",
    "tuned-weights": "models.tuned:Weights",
    "table-encoder": "models.encoding:TableEncoder",
    "boosted-classifier": "models.scorecard:BoostedClassifier",
    "boosted-regressor": "models.scorecard:BoostedRegressor",
    "scorecard-classifier": "models.scorecard:ScorecardClassifier",
    "scorecard-regressor": "models.scorecard:ScorecardRegressor",
    "xgboost-classifier": "models.labelled:LabelledXGBClassifier",
    "no-estimator": "records.files.packing:NoEstimator",
    "measure": "language.measures:Measure",
    "kkt": "search.kkt.settings:KKT",
    "history": "search.kkt.settings:History",
    "membership": "records.format1.readers:Membership",
    "cell-reader": "records.format1.readers:CellReader",
    "basis-reader": "records.format1.readers:GroupReader",
}
# What stands for each estimator where it is loaded only to predict.
LIGHT = {n: f"estimators.fitted:Fitted{n.title()}" for n in ("classifier", "regressor", "policy")}
# Fields that may hold a user's function, which prediction never calls. It is left out.
FUNCTIONS = {"measure": "function", "kkt": "start"}
