import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.routingplane.audit.traffic import ITEMS
from tests.support.browser import sign_in
from tests.support.processes import eventually

CHART = "Chart.getChart(document.querySelector('canvas'))"
CENTRE_OF_FIRST_SERIES = f"{CHART}.getDatasetMeta(0).data.at(-1).getCenterPoint()"


def test_an_analyst_goes_from_a_bar_to_its_rows_exports_them_and_opens_one(embedded, page):
    embedded.publish({"providers": [{"id": "acme"}], "items": ITEMS})
    ids = [embedded.api.route(model=model)["id"] for model in "ddl"]
    eventually(lambda: embedded.sql("select 1 from audit_rollup") and not embedded.sql("select 1 from audit_change"))
    sign_in(page, embedded.url, embedded.create_user("analyst"))

    page.wait_for_function(CHART)
    light = page.evaluate(f"{CHART}.options.scales.x.ticks.color")
    page.evaluate("document.documentElement.classList.add('dark')")
    page.wait_for_function(f"{CHART}.options.scales.x.ticks.color !== {light!r}")

    page.locator("canvas").first.click(position=page.evaluate(CENTRE_OF_FIRST_SERIES))
    page.wait_for_selector("#decisions")
    assert page.locator("#decisions tbody tr").count() == 2
    with page.expect_download() as download:
        page.click("text=Export JSON Lines")
    assert [json.loads(line)["id"] for line in Path(download.value.path()).read_text().splitlines()] == ids[:2]
    page.click("#decisions tbody a")
    assert "d was asked for by name" in page.inner_text("#outcome")

    page.set_viewport_size({"width": 1280, "height": 800})
    today = datetime.now(UTC).date()
    page.goto(f"{embedded.url}/admin/?since={today - timedelta(2)}&until={today}")
    page.wait_for_function(CHART)
    assert page.evaluate(f"{CHART}.scales.x.ticks.map(tick => tick.value)") == [0, 12, 24, 36, 48, 60]
    page.evaluate("document.querySelector('.rp-figure > span').textContent = 'A label so long that it has to wrap'")
    assert len({each.bounding_box()["y"] for each in page.locator(".rp-figure > strong").all()}) == 1
