"""Read the postfix constraints of fair-seldonian."""

import re

from fairbound.language.parser import MAX_LENGTH, Place, parse

_BINARY = {"+": "+", "-": "-", "*": "*", "/": "/", "^": "**"}
_TOKEN = re.compile(r"[^\s(]+\([^)]*\)|\S+")


def from_postfix(text: str) -> str:
    """Rewrite a postfix constraint as an infix expression, which it holds at or below 0.

    Parameters
    ----------
    text : str
        Numbers, measures such as ``TP(1)`` and the operators ``+ - * / ^ abs``, spaced apart.

    Examples
    --------
    >>> from_postfix("TP(1) TP(0) - abs 0.1 -")
    'abs(TP(1) - TP(0)) - 0.1'
    """
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        parse(text)  # Raises the same refusal as for infix text.
    stack: list[tuple[str, bool]] = []  # Each expression, and whether it needs brackets.
    for match in _TOKEN.finditer(text):
        token = match[0]
        needed = 2 if token in _BINARY else int(token == "abs")
        if len(stack) < needed:
            message = f"{token!r} needs {needed} value(s) before it, and has {len(stack)}."
            raise Place(text, match.start()).error(message, "syntax")
        if token in _BINARY:
            right, left = (f"({x})" if loose else x for x, loose in (stack.pop(), stack.pop()))
            stack.append((f"{left} {_BINARY[token]} {right}", True))
        elif token == "abs":
            stack.append((f"abs({stack.pop()[0]})", False))
        else:
            stack.append((token, any(sign in token for sign in "+-*/")))
    if len(stack) != 1:
        message = f"A postfix constraint must leave one value, and this leaves {len(stack)}."
        raise Place(text, len(text)).error(message, "syntax")
    return parse(stack[0][0]).text
