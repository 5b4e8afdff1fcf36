"""The manual's links lead somewhere, and its reference tables agree with the code."""

import ast
import re

import pytest
import yaml

from routingplane import __version__
from rules.engine.environment import VARIABLES
from tests.docs.pages import DOCS, prose, table_rows
from tests.support.templates import CHECKOUT, PACKAGES

PAGES = sorted([*CHECKOUT.glob("*.md"), *DOCS.glob("*.md")])
READS_A_VARIABLE = re.compile(r"\bnumber|_?env\.(str|int|float|bool|list)|os\.environ\.get|os\.getenv")
# The standard library, OpenTelemetry and a pattern read these.
READ_INDIRECTLY = re.compile(r"(HTTPS?|NO)_PROXY|OTEL_\w+|OIDC_<ROLE>_GROUPS")


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for address in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = address.partition("#")
        yield address, (page.parent / path).resolve() if path else page, anchor


def test_every_link_between_pages_resolves():
    broken = [
        f"{page.name}: {address}"
        for page in PAGES
        for address, target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)


def test_every_file_named_for_contributors_exists():
    paths = re.findall(r"`((?:rules|routingplane|tests|deploy)/[\w/.]*)`", prose(DOCS / "contributing.md"))
    assert len(paths) > 10
    assert [path for path in paths if not (CHECKOUT / path).exists()] == []


def test_the_changelog_and_the_steps_to_deploy_name_this_version():
    assert re.search(r"^## (.*)$", (CHECKOUT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == __version__
    assert set(re.findall(r"routingplane[:-](\d[\d.]*\d)", (DOCS / "deploying.md").read_text())) == {__version__}


def _spelt(default):
    return (
        ",".join(default) if isinstance(default, list) else str(default).lower() if default is False else str(default)
    )


@pytest.fixture(scope="module")
def defaults():
    """Each variable that the source reads by name, with the default that stands in the call or after its `or`."""
    found = {}
    sources = (path.read_text() for package in PACKAGES for path in (CHECKOUT / package).rglob("*.py"))
    for node in (node for text in sources if READS_A_VARIABLE.search(text) for node in ast.walk(ast.parse(text))):
        call, *others = node.values if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or) else [node]
        if isinstance(call, ast.Call) and READS_A_VARIABLE.fullmatch(ast.unparse(call.func)):
            name, *given = *call.args, *(each.value for each in call.keywords if each.arg != "most"), *others
            if isinstance(name, ast.Constant):
                values = [_spelt(ast.literal_eval(each)) for each in given if isinstance(each, ast.Constant | ast.List)]
                found[name.value] = found.get(name.value) or "".join(values)
    return found


@pytest.fixture(scope="module")
def documented():
    return {name: row[1].strip("`") for row in table_rows("settings.md") for name in re.findall(r"`(.*?)`", row[0])}


def test_the_page_of_settings_has_every_variable_and_no_other(defaults, documented):
    assert {name for name in documented if not READ_INDIRECTLY.fullmatch(name)} == {*defaults, *VARIABLES}


def test_the_page_of_settings_has_the_true_defaults(defaults, documented):
    assert {name: documented.get(name) for name in defaults} == defaults


def test_no_page_names_a_setting_that_does_not_exist(documented):
    named = {name for page in PAGES for name in re.findall(r"\bROUTINGPLANE_[A-Z_]+\b", page.read_text())}
    # The recipes keep the reader's key in the first.
    assert named - {*documented, "ROUTINGPLANE_KEY", "ROUTINGPLANE_TEST_CLIENTS"} == set()


def test_every_metric_and_alert_is_explained(embedded):
    explained = {name for row in table_rows("monitoring.md") for name in re.findall(r"`(.*?)`", row[0])}
    embedded.publish({"providers": [{"id": "lab"}], "items": [{"id": "only", "provider": "lab"}]})
    usage = {"usage": {"input_tokens": 1, "output_tokens": 1}, "latency_ms": 1}
    embedded.api.post(f"/v1/decisions/{embedded.api.route()['id']}/usage", usage)
    metrics = re.findall(r"^# TYPE routingplane_(\w+)", embedded.api.get("/metrics").text, re.MULTILINE)
    assert "calls_total" in metrics
    (group,) = yaml.safe_load((CHECKOUT / "deploy/alerts.yaml").read_text())["groups"]
    assert {*metrics, *(rule["alert"].removeprefix("Routingplane") for rule in group["rules"])} - explained == set()
