"""The monitor's page, read back in a browser."""

import os
import shutil

import numpy as np
import pytest

from fairbound import Monitor, make_report

CONSTRAINTS = "demographic_parity(g) <= 0.1", "ratio(TPR, g) >= 0.8", "(PR | [g=later]) >= 0.1"
GAPS = [0.05] * 8 + [0.2] * 4


@pytest.fixture(scope="module")
def status():
    """Twelve batches, of which the last three wait for their outcomes."""
    rng, monitor = np.random.default_rng(0), Monitor(CONSTRAINTS)
    for month, gap in enumerate(GAPS):
        rows = 1500 if month else 100
        groups, y = rng.choice(["<b>x</b>", "y"], rows), rng.integers(2, size=rows)
        decided = rng.random(rows) < 0.2 + 0.5 * y + gap * (groups == "y")
        given = {"sensitive_features": {"g": groups}, "batch": f"<i>{month}</i>"}
        with pytest.warns(UserWarning, match="not watched yet"):
            monitor.update(y if month < 9 else None, decided, **given)
    return monitor.status


def test_a_monitor_with_no_batch_has_a_page():
    assert "<h1>No alarm</h1>" in make_report(Monitor(CONSTRAINTS).status).html


def test_in_a_browser_each_value_lies_where_its_axis_says(status, tmp_path):
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    api, path, asked = pytest.importorskip("playwright.sync_api"), tmp_path / "r.html", []
    make_report(status).save(path)

    def centres(picture, marks):
        script = "all => all.map(e => e.getBBox()).map(b => [b.x + b.width/2, b.y + b.height/2])"
        return np.array(picture.locator(marks).evaluate_all(script)).T

    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        assert page.inner_text("h1") == "Alarm"
        assert page.locator(".badge").all_inner_texts() == ["Alarm", "Certified", "Waiting"]
        assert "g=<b>x</b> and g=y. It likely began at batch <i>8</i>" in page.inner_text("main")
        assert page.locator("script, i, b:text-is('x')").count() == 0
        for picture, watch in zip(page.locator("svg").all(), status.constraints[:2], strict=True):
            ticks = np.array(picture.locator(".tick").all_text_contents(), float)
            line = np.polyfit(centres(picture, ".grid")[1], ticks, 1)
            across, up = centres(picture, ".dot")
            assert np.polyval(line, up) == pytest.approx(watch.values, abs=1e-3)
            limit, allowed = np.polyval(line, centres(picture, ".allowed, .limit")[1])[::-1]
            assert limit == pytest.approx(watch.limit, abs=1e-3) and (np.diff(across) > 0).all()
            assert (allowed < limit) == (watch.operator == "<=")
            if watch.alarm:
                assert centres(picture, "line.start")[0] == pytest.approx(across[8])
        for width in (380, 680):  # A phone, and a sheet of paper.
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert asked == [path.as_uri()]
