"""Keep training rows, and anything with one entry per row, out of the file."""

from typing import Any

from fairbound.records.files.archive import Refused

# By the start of a class's full name, after "sklearn.". Subclasses count too.
_CLUSTERS = ("_affinity_propagation", "_birch", "_dbscan", "_hdbscan", "_optics", "_spectral")
_STARTS = [*(f"cluster.{module}." for module in _CLUSTERS), "decomposition._kernel_pca."]
_STARTS += ["gaussian_process.", "impute._knn.", "kernel_approximation.Nystroem", "kernel_ridge."]
_STARTS += ["manifold.", "neighbors._base.", "neighbors._kde.", "svm._base."]
_STARTS += ["semi_supervised._label_propagation."]
_KEEP_ROWS = tuple(f"sklearn.{start}" for start in _STARTS)
# Prediction reads none of these. Those of the first three lines have an entry for each row.
_LEFTOVERS = {"_sample_weight", "oob_decision_function_", "oob_prediction_", "dist_", "outliers_"}
_LEFTOVERS |= {"inlier_mask_", "raw_support_", "labeled_iter_", "transduction_"}
_LEFTOVERS |= {"_x_scores", "_y_scores", "x_scores_", "y_scores_"}
_LEFTOVERS |= {"_metadata_request", "_optimizer"}
_LEFTOVERS_OF = dict.fromkeys(("EllipticEnvelope", "MinCovDet"), "support_")
_LEFTOVERS_OF |= dict.fromkeys(("KMeans", "MiniBatchKMeans", "MeanShift"), "labels_")
_LEFTOVERS_OF |= dict.fromkeys(("RidgeCV", "RidgeClassifierCV"), "cv_results_")


def state_without_rows(part: Any) -> dict[str, Any]:
    """The attributes of a scikit-learn object that may be stored."""
    kind, state = type(part), vars(part)
    bases = (f"{base.__module__}.{base.__name__}" for base in kind.__mro__)
    if any(name.endswith("_") for name in state) and any(b.startswith(_KEEP_ROWS) for b in bases):
        raise Refused(
            f"{kind.__name__} stores rows of its training data, and a model file holds none. Use "
            "an estimator that keeps only parameters, such as trees, LinearSVC or SimpleImputer."
        )
    dropped = {*_LEFTOVERS, _LEFTOVERS_OF.get(kind.__name__)}
    kept = {name: value for name, value in state.items() if name not in dropped}
    # Ensembles expect to find this one.
    return kept | {"_sample_weight": None} if "_sample_weight" in state else kept
