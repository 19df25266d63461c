"""The trees of any library, as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairbound.core.types import Array
from fairbound.models.portable.programs import Value

_DEEPEST, _WIDEST, _MOST_VALUES = 500, 1000, 20_000_000
_AT_MOST, _AMONG = 0, 6  # Modes of ONNX's TreeEnsemble.


def within(indices: Array, count: int) -> bool:
    return bool(indices.dtype.kind in "iu" and ((indices >= 0) & (indices < count)).all())


def check_paths(left: Array, right: Array, splits: Array, roots: Array, most: int) -> None:
    """Raises unless every path ends, as it does if no node can be reached in two ways."""
    reached = np.concatenate([roots, left[splits], right[splits]], dtype=np.int64, casting="unsafe")
    if not within(reached, len(splits)) or np.bincount(reached).max() > 1:
        raise ValueError("a tree has a node index out of place")
    depth, nodes = 0, roots
    while len(nodes := nodes[splits[nodes]]):
        if depth >= most:
            raise ValueError(f"a tree has more than {most} levels")
        depth, nodes = depth + 1, np.concatenate([left[nodes], right[nodes]])


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees in turn. The names are scikit-learn's, and a leaf's children are -1.

    A case goes left if its feature is at most `threshold`. Where that is NaN, it goes left if its
    feature is in the node's set. `members` lists those sets in turn, each ended by NaN.
    """

    feature: Array
    threshold: Array
    missing_go_to_left: Array
    children_left: Array
    children_right: Array
    value: Array  # For each node: each class's chance, or a number for its tree's `output`.
    members: Array
    starts: Array  # For each tree, as the next two are.
    roots: Array
    output: Array
    n_node_samples: Array | None = None  # Of a lone tree, whose rules can be shown.
    missing: float = np.nan  # A number that counts as missing too.

    def check(self, features: int, scores: int) -> None:
        """Raise unless every index is in range. ONNX Runtime follows them in compiled code."""
        splits, (count, width) = self.children_left >= 0, self.value.shape
        check_paths(self.children_left, self.children_right, splits, self.roots, _DEEPEST)
        sets = np.diff(np.flatnonzero(np.isnan(self.members)), prepend=-1)
        faults = {
            "a feature index out of range": within(self.feature[splits], features),
            "an output out of range": within(self.output, scores - width + 1),
            "a wrong count of nodes": count == len(splits) and within(self.starts, count),
            "a wrong set of categories": len(sets) == self._by_set.sum() and (sets > 1).all(),
            f"over {_WIDEST} classes, or categories in a set": sets.max(initial=width) <= _WIDEST,
            f"more than {_MOST_VALUES:,} values": self.value.size <= _MOST_VALUES,
        }
        for fault in (fault for fault, sound in faults.items() if not sound):
            raise ValueError(f"a tree has {fault}")

    @property
    def _by_set(self) -> Array:
        return np.asarray(np.isnan(self.threshold) & (self.children_left >= 0))

    @property
    def owners(self) -> Array:
        """Each node's tree."""
        return np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(self.value)))

    def scores(self, features: Value, width: int, count: int) -> Any:
        if self.value.shape[1] > 2:
            return (self.leaves(features, width) + self.starts[:, None]).pick(self.value).sum().T
        outputs, lone = self.output[self.owners], self.value.shape[1] == 1
        last = self._add(features, width, self.value[:, -1], outputs, count if lone else 1)
        return last if lone else np.vstack([len(self.roots) - last, last])

    def leaves(self, features: Value, width: int) -> Any:
        """Each case's leaf in each tree, counted from the start of that tree."""
        places = np.arange(len(self.value)) - self.starts[self.owners]
        return self._add(features, width, places, self.owners, len(self.starts))

    def _add(self, features: Any, width: int, values: Array, outputs: Array, count: int) -> Any:
        """Add each leaf's value to its output. The operator numbers splits and leaves apart."""
        if not np.isnan(self.missing):
            numeric = ~np.isin(np.arange(width), self.feature[self._by_set])
            blanks = np.where(numeric, self.missing, np.nan)[:, None]
            features = (features == blanks).op("Where", np.nan, features)
        leaf, every = self.children_left < 0, np.arange(len(values))
        split = ~leaf
        split[self.roots] = True  # A tree of one leaf needs a split that leads there both ways.
        places, branches = np.where(leaf, leaf.cumsum(), split.cumsum()) - 1, {}
        for side, children in (("true", self.children_left), ("false", self.children_right)):
            children = np.where(leaf, every, children)[split]
            branches[f"nodes_{side}nodeids"] = (places[children],)
            branches[f"nodes_{side}leafs"] = (leaf[children],)
        return features.T.op(
            "TreeEnsemble",
            n_targets=count,
            tree_roots=(split.cumsum()[self.roots] - 1,),
            nodes_featureids=(np.where(leaf, 0, self.feature)[split],),
            nodes_modes=np.where(self._by_set, _AMONG, _AT_MOST).astype(np.uint8)[split],
            nodes_splits=np.where(np.isnan(self.threshold), 0.0, self.threshold)[split],
            nodes_missing_value_tracks_true=(self.missing_go_to_left[split],),
            leaf_targetids=(outputs[leaf],),
            leaf_weights=values[leaf].astype(float),
            **branches,
            **({"membership_values": self.members} if len(self.members) else {}),
        ).T
