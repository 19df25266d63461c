"""Put a certificate, and what the model and its table add to it, on one page."""

import base64
import html
import io
import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pandas as pd

from fairbound import Certificate, Code, Forecast, MonitorStatus
from fairbound.checks import bad_setting
from fairbound.report import figures
from fairbound.tables import atomic_path
from fairbound.words import number, printable


@dataclass(frozen=True, repr=False)
class Report:
    """A page that needs no other file, no script and no network. Notebooks show it.

    Attributes
    ----------
    html : str
        The whole document.
    """

    html: str

    def save(self, path: Any) -> None:
        """Write the page. An existing file is replaced only once the new one is whole."""
        with atomic_path(path) as temporary:
            temporary.write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles from the notebook, and the notebook's from the page.
        return (
            '<iframe title="fairbound report" sandbox style="width:100%;height:720px;border:1px '
            f'solid #d5dae0;resize:vertical" srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return "<Report: write it to a file with .save(path)>"


def make_report(subject: Any, X: Any = None, *parts: Any, **roles: Any) -> Report:
    """Write up a fit, an audit, a group table, a monitor or a forecast for a reviewer.

    Parameters
    ----------
    subject : fitted estimator, Certificate, group table, MonitorStatus or Forecast
        The estimator may have passed or failed, or have no constraints.
    X, *parts, **roles : optional
        What `fit` was given. With them, the report measures how well the model's columns reveal
        each group. None of their rows goes into it.

    Returns
    -------
    Report

    Raises
    ------
    ValueError
        If the table or its split is not the one that was certified.

    Examples
    --------
    >>> from fairbound import audit
    >>> groups = {"sex": ["F", "M"] * 1000}
    >>> decisions = [0, 0, 1, 1] * 500
    >>> limit = "gap(PR, sex) <= 0.1"
    >>> result = audit(None, decisions, sensitive_features=groups, constraints=limit)
    >>> make_report(result).save(getfixture("tmp_path") / "audit.html")
    """
    given = any(part is not None for part in (X, *parts, *roles.values()))
    if isinstance(subject, MonitorStatus):
        return render("monitor.html", status=subject)
    if isinstance(subject, Forecast):
        return render("forecast.html", **_about_forecast(subject))
    if isinstance(subject, pd.DataFrame) and "impact_ratio" in subject:
        return render("table.html", groups=subject)
    about = dict[str, Any].fromkeys(["steps", "tree", "proxies", "adjustments", "scorecard"])
    if hasattr(subject, "inspect"):
        higher = str(getattr(subject, "classes_", [""])[-1])
        about = subject.inspect(X, *parts, **roles)._asdict() | {"higher": higher}
        subject = subject.certificate_
    elif not isinstance(subject, Certificate):
        wanted = "a fitted Seldonian model, Certificate, group table, MonitorStatus or Forecast"
        raise bad_setting("subject", wanted, type(subject).__name__)
    elif given:
        message = "The table `X` is of use only with a fitted model. Pass that, or no table."
        raise Code.CONFLICTING_SETTINGS(message)
    about |= {"certificate": subject, "panels": [*figures.panels(subject)], "has_table": given}
    return render("certificate.html", groups=subject.group_table(), **about)


def _about_forecast(forecast: Forecast) -> dict[str, Any]:
    def picture(figure: Any) -> str:
        figure.savefig(drawn := io.BytesIO(), format="svg", metadata={"Date": None})
        return base64.b64encode(drawn.getvalue()).decode()

    curves, compared = any(c.curve for c in forecast.constraints), forecast.alternatives is not None
    # Undo the wrapping for a terminal, which also breaks lines after a word's hyphen.
    texts = re.sub(r"(?<=\w-)\n(?=\w)", "", str(replace(forecast, alternatives=None))).split("\n\n")
    return {
        "rows": forecast.rows,
        "paragraphs": [text.replace("\n", " ") for text in texts],
        "picture": curves and picture(forecast.plot()),
        "frontier": compared and picture(forecast.plot_alternatives()),
        "forecast": forecast,
    }


def render(template: str, **facts: Any) -> Report:
    return Report(_environment().get_template(template).render(facts))


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Control characters could hide or reorder the text around them. Markup is our own.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "coded": lambda text: re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(text)),
        "number": number,
        "whole": "{:,}".format,
        "sentence": lambda text: text[:1].upper() + text[1:],
    }
    environment.globals |= {
        "constraint_scale": figures.constraint_scale,
        "group_parts": figures.group_parts,
        "scale_around": figures.Scale.around,
        "level": f"{figures.LEVEL:.0%}",
    }
    return environment
