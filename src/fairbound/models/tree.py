"""A fitted tree with its tuned decisions, as rules in the user's own columns and units."""

import heapq
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from fairbound.core.evidence import as_chances
from fairbound.core.types import Array
from fairbound.models.basis import shown_level
from fairbound.models.portable.converting import input_features
from fairbound.models.portable.model import Portable
from fairbound.models.readers import LeafReader
from fairbound.models.tracing import Feature
from fairbound.models.wrapping import is_tree, stock_name, unwrap
from fairbound.words import printable

_PRECISION, _TINY = 2.0**-23, 2.0**-126  # Of single precision, in which trees compare.


class NodeTest(NamedTuple):
    """One test of a tree. Features up to `threshold` go left."""

    feature: Feature
    threshold: float
    missing_left: bool

    def goes_left(self, value: float) -> bool:
        if math.isnan(value):
            return self.missing_left
        return float(np.float32(self.feature.scale * value + self.feature.shift)) <= self.threshold

    def words(self, *, may_be_missing: bool) -> tuple[str, str]:
        """The conditions for going left, and for going right."""
        name = self.feature.name
        if self.feature.levels is not None:
            return self._by_category()
        if math.isinf(self.threshold):
            return f"{name} is not missing", f"{name} is missing"
        cutoff, rising = self._cutoff(), self.feature.scale > 0
        below, above = ("<=", ">") if self.goes_left(cutoff) == rising else ("<", ">=")
        shown = shown_level(cutoff, self.feature.date)
        signs = (below, above) if rising else (above, below)
        sides = [f"{name} {sign} {shown}" for sign in signs]
        if may_be_missing:
            sides[0 if self.goes_left(self.feature.missing) else 1] += " (or missing)"
        return sides[0], sides[1]

    def _cutoff(self) -> float:
        """The threshold in the column's units, with no digits that are only rounding error."""
        feature, last = self.feature, np.float32(self.threshold)
        if float(last) > self.threshold:
            last = np.nextafter(last, np.float32(-np.inf))
        edge = (float(last) + float(np.nextafter(last, np.float32(np.inf)))) / 2
        exact = (edge - feature.shift) / feature.scale
        size = max(abs(edge), 1.0 if feature.scalers else 0.0)
        # However large the numbers, rounding must not carry the cut-off past a whole one.
        noise = min(1.5 * _PRECISION * size / abs(feature.scale) + _TINY, 0.25)
        rounded = (0.0, *(float(f"{exact:.{digits}g}") for digits in range(1, 18)))
        return next(value for value in rounded if abs(value - exact) <= noise)

    def _by_category(self) -> tuple[str, str]:
        """List the categories that part ways with one never seen, so that it too is covered."""
        feature, rest = self.feature, self.goes_left(self.feature.unseen)
        levels = (feature.levels or {}).items()
        listed = [_category(str(name)) for name, value in levels if self.goes_left(value) != rest]
        if self.goes_left(feature.missing) != rest:
            listed.append("missing")
        which = listed[0] if len(listed) == 1 else f"one of [{', '.join(listed)}]"
        among, outside = f"{feature.name} is {which}", f"{feature.name} is not {which}"
        return (outside, among) if rest else (among, outside)


def _category(name: str) -> str:
    """In quotes, where it could be taken for a part of the rule."""
    bare = re.fullmatch(r"[\w.+-]+", name) and name not in ("missing", "not")
    return name if bare else json.dumps(name, ensure_ascii=False)


@dataclass(frozen=True)
class TreeBranch:
    """The cases that meet `condition` and those of the branches above.

    It ends in a `decision`, or splits further. One that is `cut` splits, but is not shown to.
    """

    depth: int
    condition: str
    rows: int  # That the tree was grown on.
    leaves: int
    decision: str | None
    output: Array  # Of a leaf: the chance of each class, or a number.
    cut: bool


class Tree:
    """The tree of a fitted model. A subtree whose leaves all decide alike counts as one leaf."""

    def __init__(self, model: Any) -> None:
        steps, final = unwrap(model.estimator_)
        names, plain = model.certificate_.columns_used or ("x0",), isinstance(final, Portable)
        self._nodes = nodes = final.trees if plain else final.tree_
        self._features = final.features if plain else input_features(steps, final, names)
        self._children = np.column_stack([nodes.children_left, nodes.children_right]).tolist()
        self._outputs = _outputs(model, final, nodes)
        self._classes = getattr(model, "classes_", None)
        self._leaves = [1] * len(self._children)
        for node in reversed(range(len(self._children))):  # Children come after their parent.
            left, right = self._children[node]
            if left >= 0:
                below = self._leaves[left] + self._leaves[right]
                same = below == 2 and np.array_equal(self._outputs[left], self._outputs[right])
                self._outputs[node], self._leaves[node] = self._outputs[left], 1 if same else below
        self.leaves = self._leaves[0]

    def notes(self) -> list[str]:
        """What a reader needs to know to follow the rules."""
        tested = [self._features[self._nodes.feature[node]] for node in self._opened(math.inf)]
        by_scaler: dict[str, set[str]] = {}
        for feature in (feature for feature in tested if feature.levels is None):
            for scaler in feature.scalers:
                by_scaler.setdefault(scaler, set()).add(feature.name)
        note = "{} rescales {}. The cut-offs are converted back."
        return [note.format(by, ", ".join(sorted(names))) for by, names in by_scaler.items()]

    def branches(self, most_leaves: float = math.inf) -> Iterator[TreeBranch]:
        """The root and every branch under it, depth first. The smallest are cut to fit."""
        opened, nodes = self._opened(most_leaves), self._nodes
        stack: list[tuple[int, int, str, frozenset[str]]] = [(0, 0, "", frozenset())]
        while stack:
            node, depth, condition, filled = stack.pop()
            leaves, output = self._leaves[node], self._outputs[node]
            decision = printable(self._decision(output)) if leaves == 1 else None
            rows, cut = int(nodes.n_node_samples[node]), leaves > 1 and node not in opened
            yield TreeBranch(depth, condition, rows, leaves, decision, output, cut)
            if node in opened:
                feature, threshold = self._features[nodes.feature[node]], nodes.threshold[node]
                split = NodeTest(feature, float(threshold), bool(nodes.missing_go_to_left[node]))
                sides = split.words(may_be_missing=feature.name not in filled)
                filled_side = int(split.goes_left(feature.missing))  # No empty cell goes this way.
                for side in (1, 0):  # The left goes on the stack last, to come off first.
                    known = filled | {feature.name} if side == filled_side else filled
                    child = self._children[node][side]
                    stack.append((child, depth + 1, printable(sides[side]), known))

    def _opened(self, most_leaves: float) -> set[int]:
        """The nodes whose splits are shown: those with the most rows, until there is no room."""
        opened, waiting = set[int](), [(0, 0)]
        while waiting and len(opened) + 1 < most_leaves:
            _, node = heapq.heappop(waiting)
            if self._leaves[node] > 1:
                opened.add(node)
                for child in self._children[node]:
                    heapq.heappush(waiting, (-int(self._nodes.n_node_samples[child]), child))
        return opened

    def _decision(self, output: Array) -> str:
        if self._classes is None:
            return f"{output:.6g}"
        possible = np.flatnonzero(output > 0)
        if len(possible) == 1:
            return str(self._classes[possible[0]])
        return " or ".join(f"{self._classes[k]} ({100 * output[k]:.4g}%)" for k in possible)


def has_tree(model: Any) -> bool:
    """Whether a model was returned, and each of its decisions depends on one tree's leaf alone."""
    final = unwrap(getattr(model, "estimator_", None))[1]
    trees = final.trees if isinstance(final, Portable) else None
    if not (is_tree(final) or (trees and trees.n_node_samples is not None)):
        return False
    if np.any(getattr(final, "is_categorical_", False)):  # Its splits by sets have no wording.
        return False
    # Other readers ask the tree for its scores or leaves, which a subclass may find its own way.
    added = (getattr(model.reader_, name, None) for name in ("membership", "basis"))
    return isinstance(model.reader_, LeafReader) or bool(stock_name(final) and not any(added))


def _outputs(model: Any, final: Any, nodes: Any) -> Array:
    """What the model's rule gives a case that ends in each leaf; 0 for the other nodes."""
    leaves = np.flatnonzero(nodes.children_left < 0)
    values = nodes.value[leaves].reshape(len(leaves), -1)
    # Stands for the tree: given any rows, it answers for its leaves.
    tree = SimpleNamespace(apply=lambda _: leaves, classes_=getattr(final, "classes_", None))
    tree.predict = tree.predict_proba = lambda _: values
    decided = model.rule_.decide(replace(model.reader_, estimator=tree).read(leaves))
    if hasattr(model, "classes_"):
        decided = as_chances(decided, len(model.classes_))
    outputs = np.zeros((len(nodes.value), *decided.shape[1:]))
    outputs[leaves] = decided
    return outputs
