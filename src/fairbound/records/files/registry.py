"""The names under which fairbound's own classes are stored.

A file holds these names and the classes' field names, never a module path, so a class may move or
be renamed. Released files must keep opening: never change a name here or the meaning of a field,
and give every new field a default.
"""

from fairbound.data.values.schema import Schema
from fairbound.data.withholding import Columns
from fairbound.language.measures import Measure
from fairbound.models import basis, encoding, membership, points, readers, rules, scorecard, tuned
from fairbound.search.kkt.history import History
from fairbound.search.kkt.settings import KKT

CLASSES: dict[str, type] = {
    "columns": Columns,
    "schema": Schema,
    "table-encoder": encoding.TableEncoder,
    "membership": membership.Membership,
    "calibration": readers.Calibration,
    "score-reader": readers.ScoreReader,
    "cell-reader": readers.CellReader,
    "leaf-reader": readers.LeafReader,
    "basis-reader": readers.BasisReader,
    "basis": basis.Basis,
    "points-reader": points.PointsReader,
    "cutoff-rule": points.CutoffRule,
    "boosted-classifier": scorecard.BoostedClassifier,
    "boosted-regressor": scorecard.BoostedRegressor,
    "scorecard-classifier": scorecard.ScorecardClassifier,
    "scorecard-regressor": scorecard.ScorecardRegressor,
    "leaf-rule": rules.LeafRule,
    "cost-rule": rules.CostRule,
    "chance-rule": rules.ChanceRule,
    "shrunk-rule": rules.Shrunk,
    "linear-rule": rules.LinearRule,
    "leaf-values": rules.LeafValues,
    "measure": Measure,
    "kkt": KKT,
    "history": History,
    "ensemble-reader": tuned.EnsembleReader,
    "feature-reader": tuned.FeatureReader,
    "tuned-rule": tuned.TunedRule,
    "tuned-leaves": tuned.Leaves,
    "tuned-weights": tuned.Weights,
}
# Fields that may hold a user's function, which prediction never calls. It is left out.
FUNCTIONS: dict[type, str] = {Measure: "function", KKT: "start"}
# Fields that are stored under another name.
STORED_AS = {"output_range": "reach"}
