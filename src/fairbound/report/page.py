"""Put a certificate, and what the model and its table add to it, on one page."""

import base64
import html
import io
import re
from dataclasses import dataclass, replace
from typing import Any

import jinja2
import pandas as pd

from fairbound import Certificate, Code, Forecast, MonitorStatus
from fairbound.errors import bad_setting
from fairbound.report import figures
from fairbound.tables import atomic_path
from fairbound.words import number, printable

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    # Control characters could hide or reorder the text around them. Markup is our own.
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_PAGES.filters["coded"] = lambda text: re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(text))
_PAGES.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
_PAGES.filters |= {"number": number, "whole": "{:,}".format}
_PAGES.globals["figures"] = figures


@dataclass(frozen=True, repr=False)
class Report:
    """A page that needs no other file, no script and no network. Notebooks show its `html`."""

    html: str

    def save(self, path: Any) -> None:
        """Write the page. An existing file is replaced only once the new one is whole."""
        with atomic_path(path) as temporary:
            temporary.write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles from the notebook, and the notebook's from the page.
        frame = 'sandbox style="width:100%;height:720px;border:1px solid #d5dae0;resize:vertical"'
        return f'<iframe title="Report" {frame} srcdoc="{html.escape(self.html)}"></iframe>'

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
        each group. None of their rows goes into it. Another table or split is refused.

    Examples
    --------
    >>> from fairbound import audit
    >>> result = audit(None, [0, 1] * 500, constraints="PR <= 0.6")
    >>> make_report(result).save(getfixture("tmp_path") / "audit.html")
    """
    given = any(part is not None for part in (X, *parts, *roles.values()))
    if isinstance(subject, MonitorStatus):
        return _render("monitor.html", status=subject)
    if isinstance(subject, Forecast):
        return _of_forecast(subject)
    if isinstance(subject, pd.DataFrame) and "impact_ratio" in subject:
        return _render("table.html", groups=subject)
    about = dict[str, Any].fromkeys(["steps", "tree", "proxies", "adjustments", "scorecard"])
    if hasattr(subject, "inspect"):
        higher = str(getattr(subject, "classes_", [""])[-1])
        about = subject.inspect(X, *parts, **roles)._asdict() | {"higher": higher}
        subject = subject.certificate_
    elif not isinstance(subject, Certificate):
        wanted = "a fitted Seldonian model, Certificate, group table, MonitorStatus or Forecast"
        raise bad_setting("subject", wanted, type(subject).__name__)
    elif given:
        raise Code.CONFLICTING_SETTINGS("The table `X` needs a fitted model. Pass one, or no `X`.")
    about |= {"certificate": subject, "panels": [*figures.panels(subject)], "has_table": given}
    return _render("certificate.html", groups=subject.group_table(), **about)


def _of_forecast(forecast: Forecast) -> Report:
    def picture(figure: Any) -> str:
        figure.savefig(drawn := io.BytesIO(), format="svg", metadata={"Date": None})
        return base64.b64encode(drawn.getvalue()).decode()

    curves = any(c.curve for c in forecast.constraints) and picture(forecast.plot())
    frontier = forecast.alternatives is not None and picture(forecast.plot_alternatives())
    # Undo the wrapping for a terminal, which also breaks lines after a word's hyphen.
    texts = re.sub(r"(?<=\w-)\n(?=\w)", "", str(replace(forecast, alternatives=None))).split("\n\n")
    about = {"forecast": forecast, "paragraphs": [text.replace("\n", " ") for text in texts]}
    return _render("forecast.html", picture=curves, frontier=frontier, **about)


def _render(template: str, **facts: Any) -> Report:
    return Report(_PAGES.get_template(template).render(facts))
