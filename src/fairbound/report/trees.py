"""A tree as rules, or drawn from left to right with a leaf to a line, so that no words overlap."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fairbound import Code, NoSolutionFound, Tree, TreeBranch
from fairbound.checks import bad_setting, check_whole
from fairbound.words import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Lengths are in points.
_FONT = 8.5
_LETTER = 0.62 * _FONT
_LINE = 34.0
_LETTERS = 34  # In one line of a label.
_INK = "#1c2530"
_MUTED = "#66717e"
_CLASS_COLOURS = ("#f6dcb8", "#b9d7f0", "#c5e6c8", "#e3cdec", "#f4c7c3", "#e8e5b0", "#c2e6e6")


def plot_tree(model: Any, *, max_leaves: int = 32) -> Figure:
    """Draw a tree in your own column names, with the decisions that `predict` makes.

    Parameters
    ----------
    model : SeldonianClassifier or SeldonianRegressor
        Fitted, on a decision tree or on a Pipeline or search that ends in one.
    max_leaves : int
        Past this, the branches with the fewest training rows are folded, and counted.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from fairbound import SeldonianClassifier, named_model
    >>> X = pd.DataFrame({"job": ["chef", "pilot", "nurse"] * 200, "sex": ["F", "M"] * 300})
    >>> model = SeldonianClassifier(named_model("tree"), "demographic_parity(sex) <= 0.4")
    >>> plot_tree(model.fit(X, X.job == "chef")).savefig(getfixture("tmp_path") / "tree.svg")
    """
    from matplotlib.figure import Figure

    check_whole("max_leaves", max_leaves, least=1)
    tree = _tree(model)
    branches = list(tree.branches(max_leaves))
    parents, ends, heights = _layout(branches)
    tips = {i: _tip(b, branches[0].rows) for i, b in enumerate(branches) if b.cut or b.leaves == 1}
    verdict = model.certificate_.headline.capitalize()
    title = [f"{verdict}: {c.text}" for c in model.certificate_.constraints] or [verdict]
    title = [textwrap.shorten(printable(t), 110, placeholder=" ...") for t in title + tree.notes()]
    width = max(_width("\n".join(title)), *(ends[i] + _width(tip) for i, tip in tips.items())) + 30
    top, bottom = -_LINE - 13 * len(title), heights.max() + _LINE * 0.7

    figure = Figure(figsize=(width / 72, (bottom - top) / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-10, width - 10), ylim=(bottom, top))
    axes.set_axis_off()

    def write(x: float, y: float, text: str, **style: Any) -> None:
        axes.text(x, y, text, size=_FONT, color=_INK, parse_math=False, usetex=False, **style)

    write(0, top + 8, "\n".join(title), va="top")
    colours = _colours(branches)
    for index, (branch, parent) in enumerate(zip(branches, parents, strict=True)):
        start, end, y = ends[parent], ends[index], heights[index]
        axes.plot([start, start, end], [heights[parent], y, y], color=_MUTED, linewidth=0.8)
        write(start + 5, y - 2, _wrapped(branch.condition), va="bottom")
        if index in tips:
            box = {"boxstyle": "round,pad=0.3", "fc": colours[index], "ec": _MUTED, "lw": 0.5}
            write(end + 3, y, tips[index], va="center", bbox=box)
    return figure


def _layout(branches: Sequence[TreeBranch]) -> tuple[list[int], Any, Any]:
    """Each branch's parent, and where its line ends: how far right, and how far down."""
    parents, latest = [], {-1: 0}
    children: dict[int, list[int]] = {}
    for index, branch in enumerate(branches):
        parents.append(latest[branch.depth - 1])
        latest[branch.depth] = index
        if index:
            children.setdefault(parents[-1], []).append(index)
    ends, heights = np.zeros(len(branches)), np.zeros(len(branches))
    for parent, pair in children.items():
        ends[pair] = ends[parent] + 14 + max(_width(_wrapped(branches[i].condition)) for i in pair)
    tips = [index for index in range(len(branches)) if index not in children]
    heights[tips] = _LINE * np.arange(len(tips))
    for parent in reversed(children):
        heights[parent] = heights[children[parent]].mean()
    return parents, ends, heights


def _tip(branch: TreeBranch, rows: int) -> str:
    text = f"{branch.leaves:,} more rules" if branch.decision is None else branch.decision
    share = f"{branch.rows / rows:.1%}" if branch.rows >= rows / 1000 else "under 0.1%"
    return textwrap.fill(f"{text}  ({share} of rows)", 80, max_lines=2)


def _colours(branches: Sequence[TreeBranch]) -> Any:
    """A mixture of the classes' colours or, for numbers, of two colours. White where cut."""
    from matplotlib.colors import to_rgba_array

    shares = np.array([branch.output for branch in branches])
    if shares.ndim == 1:
        high = (shares - shares.min()) / (np.ptp(shares) or 1.0)
        shares = np.column_stack([1 - high, high])
    colours = shares @ np.resize(to_rgba_array(_CLASS_COLOURS), (shares.shape[1], 4))
    colours[[branch.cut for branch in branches]] = 1.0
    return colours.clip(0, 1)


def _wrapped(condition: str) -> str:
    """A condition in two lines. A longer one loses its middle, which matters least."""
    if len(condition) > 1.7 * _LETTERS:
        condition = f"{condition[: _LETTERS - 5]} ... {condition[-_LETTERS // 2 - 7 :]}"
    return textwrap.fill(condition, _LETTERS, break_on_hyphens=False)


def _width(text: str) -> float:
    return _LETTER * max(map(len, text.split("\n")))


def tree_rules(model: Any) -> str:
    """The rules of a tree, in your own column names, with the decisions that `predict` makes.

    These are the tuned decisions, and not those of `estimator_`. Branches that end alike are
    merged. Cut-offs are exact to single precision, in which trees compare. The model is as
    for `plot_tree`.

    Examples
    --------
    >>> import pandas as pd
    >>> from fairbound import SeldonianClassifier, named_model
    >>> X = pd.DataFrame({"job": ["chef", "pilot", "nurse"] * 200, "sex": ["F", "M"] * 300})
    >>> model = SeldonianClassifier(named_model("tree"), "demographic_parity(sex) <= 0.4")
    >>> print(tree_rules(model.fit(X, X.job == "chef")))
    if job is not chef:
        predict False
    if job is chef:
        predict True
    """
    tree = _tree(model)
    lines = [f"# {printable(note)}" for note in tree.notes()]
    for branch in tree.branches():
        if branch.depth:
            lines.append(f"{'    ' * (branch.depth - 1)}if {branch.condition}:")
        if branch.decision is not None:
            lines.append(f"{'    ' * branch.depth}predict {branch.decision}")
    return "\n".join(lines)


def _tree(model: Any) -> Tree:
    if not hasattr(model, "inspect"):
        raise bad_setting("model", "a SeldonianClassifier or SeldonianRegressor", type(model))
    inspection = model.inspect()
    if not model.certificate_.passed:
        raise NoSolutionFound("No solution was found, so there is no tree. See certificate_.")
    if not isinstance(inspection.tree, Tree):
        raise Code.BAD_ESTIMATOR(
            f"Only a single scikit-learn decision tree has rules, and this model is a "
            f"{inspection.steps[-1]}. Fit a DecisionTreeClassifier or DecisionTreeRegressor."
        )
    return inspection.tree
