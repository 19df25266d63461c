"""A tree as rules, or drawn from left to right with a leaf to a line, so that no words overlap."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fairbound import Code, NoSolutionFound, Tree, TreeBranch
from fairbound.errors import bad_setting, check_whole
from fairbound.words import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Lengths are in points.
_FONT = 8.5
_LETTER = 0.62 * _FONT
_LINE = 34.0
_LETTERS = 34  # In one line of a label.
_INK, _MUTED = "#1c2530", "#66717e"
_CLASS_COLOURS = ("#f6dcb8", "#b9d7f0", "#c5e6c8", "#e3cdec", "#f4c7c3", "#e8e5b0", "#c2e6e6")


def plot_tree(model: Any, *, max_leaves: int = 32) -> "Figure":
    """Draw a tree in your own column names, with the decisions that `predict` makes.

    The `model` is as for `tree_rules`. Past `max_leaves`, the branches with the fewest training
    rows are folded, and counted.

    Examples
    --------
    >>> from fairbound import SeldonianClassifier, named_model
    >>> model = SeldonianClassifier(named_model("tree")).fit([[1], [5]] * 99, ["no", "yes"] * 99)
    >>> plot_tree(model).savefig(getfixture("tmp_path") / "tree.svg")
    """
    from matplotlib.figure import Figure

    check_whole("max_leaves", max_leaves, least=1)
    branches = list((tree := _tree(model)).branches(max_leaves))
    tips = {i: _tip(b, branches[0].rows) for i, b in enumerate(branches) if b.cut or b.leaves == 1}
    parents, ends, heights = _layout(branches, list(tips))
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


def _layout(branches: Sequence[TreeBranch], tips: list[int]) -> tuple[Any, Any, Any]:
    """Each branch's parent, and where its line ends: how far right, and how far down."""
    parents, latest = np.zeros(len(branches), int), {-1: 0}
    for index, branch in enumerate(branches):
        parents[index], latest[branch.depth] = latest[branch.depth - 1], index
    # The root comes first, as its own parent. Every other parent has two children.
    pairs = 1 + np.argsort(parents[1:], kind="stable").reshape(-1, 2)
    ends, heights = np.zeros(len(branches)), np.zeros(len(branches))
    for pair in pairs:
        widest = max(_width(_wrapped(branches[index].condition)) for index in pair)
        ends[pair] = ends[parents[pair]] + 14 + widest
    heights[tips] = _LINE * np.arange(len(tips))
    for pair in reversed(pairs):
        heights[parents[pair]] = heights[pair].mean()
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

    The `model` is fitted on a decision tree, or on a Pipeline or search that ends in one. These are
    its tuned decisions, and not those of `estimator_`. Branches that end alike are merged. Cut-offs
    are exact to single precision, in which trees compare.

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
        message = f"Only a single decision tree has rules, and this is a {inspection.steps[-1]}."
        raise Code.BAD_ESTIMATOR(f"{message} Fit one, such as a DecisionTreeClassifier.")
    return inspection.tree
