"""Print a certificate as a short table."""

import textwrap
from collections.abc import Iterable, Sequence

from fairbound.safety.certificate import Certificate, GroupCount, Performance

_WIDTH = 96
_MOST = 12  # Items listed before the rest are counted.
_BOUND = "Observed is on the test rows. Bound is the worst that the true value is likely to be."
_INDENT = 15
_LONGEST = 52  # A longer constraint is cut short in the table, and given in full below it.


def printable(text: str) -> str:
    """Text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4g}"


def headline(certificate: Certificate) -> str:
    """The verdict in a few words."""
    if not certificate.constraints:
        return "FITTED WITHOUT CONSTRAINTS"
    failure = "NO SOLUTION FOUND" if certificate.kind == "fit" else "NOT CERTIFIED"
    verdict = "CERTIFIED" if certificate.passed else failure
    return verdict + (" (approximate)" if certificate.approximate else "")


def summarize(certificate: Certificate) -> str:
    lines = [headline(certificate), ""]
    if certificate.constraints:
        lines += [*_table(certificate), ""]
    for index, constraint in enumerate(certificate.constraints, 1):
        meaning = f"{constraint.meaning[0].upper()}{constraint.meaning[1:]}."
        texts = [*[constraint.text] * (len(constraint.text) > _LONGEST), meaning]
        lines += _listed(f"Constraint {index}", texts)
        lines += _groups("  Covers", constraint.groups)
        lines += _groups("  Leaves out", constraint.left_out)
        if constraint.diagnosis:
            lines += _labelled("  Why not", constraint.diagnosis.message)
    for label, text in _facts(certificate):
        lines += _labelled(label, text)
    return "\n".join(lines)


def is_untrained(certificate: Certificate) -> bool:
    """Whether a fit stopped before training, because no model could pass."""
    return certificate.kind == "fit" and not certificate.passed and not certificate.performance


def _table(certificate: Certificate) -> list[str]:
    constraints, untrained = certificate.constraints, is_untrained(certificate)
    bounded = any(constraint.bound is not None for constraint in constraints)
    rows = [["", "Constraint", "Observed", *["Bound"] * bounded, "Limit", "Verdict"]]
    for index, c in enumerate(constraints, 1):
        limit = f"{'at most' if c.operator == '<=' else 'at least'} {c.limit:g}"
        bound = ["none" if c.bound is None else number(c.bound)] * bounded
        observed = "not tested" if untrained else number(c.estimate)
        text = c.text if len(c.text) <= _LONGEST else f"{c.text[: _LONGEST - 3]}..."
        rows.append([str(index), printable(text), observed, *bound, limit, c.verdict])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return [*lines, *["", _BOUND] * bounded]


def _facts(certificate: Certificate) -> Iterable[tuple[str, str]]:
    rows, tested = certificate.rows, certificate.safety_rows
    shares = f": {rows - tested:,} to train, {tested:,} to test" if 0 < tested < rows else ""
    yield "Rows", f"{rows:,}{shares}"
    if certificate.kind == "fit" and not is_untrained(certificate):
        yield "Columns used", ", ".join(_some(certificate.columns_used)) or "none"
        yield "Withheld", ", ".join(_some(certificate.columns_withheld)) or "none"
    if certificate.randomized:
        yield (
            "Decisions",
            "Drawn at random from each case's probabilities. The figures are averages.",
        )
    if result := certificate.performance:
        yield "Performance", _performance(result)
    yield "Promise", certificate.promise
    for index, assumption in enumerate(certificate.assumptions):
        yield "" if index else "Assumes", assumption
    for note in certificate.notes:
        yield "Note", note


def _performance(result: Performance) -> str:
    name = "The error rate" if result.objective == "ERR" else result.objective
    constant = ". No constant prediction meets the constraints"
    if result.constant is not None:
        constant = f", and {number(result.constant)} if everyone gets the same prediction"
    return (
        f"{name} is {number(result.model)} on the test rows; lower is better. It is "
        f"{number(result.plain)} with no constraint{constant}."
    )


def _some(items: Sequence[str]) -> list[str]:
    return [*items[:_MOST], *[f"and {len(items) - _MOST} more"] * (len(items) > _MOST)]


def _groups(label: str, groups: Sequence[GroupCount]) -> list[str]:
    """On one line if they fit, and otherwise on a line each."""
    items = _some([f"{g.group} ({g.rows:,} row{'s' * (g.rows != 1)})" for g in groups])
    line = "; ".join(items)
    return _listed(label, [line] if len(line) <= _WIDTH - _INDENT else items)


def _listed(label: str, items: Sequence[str]) -> list[str]:
    return [text for i, item in enumerate(items) for text in _labelled("" if i else label, item)]


def _labelled(label: str, text: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=f"{label} ".ljust(_INDENT),
        subsequent_indent=" " * _INDENT,
        break_on_hyphens=False,
    )
