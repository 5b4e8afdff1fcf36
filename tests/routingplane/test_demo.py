"""The demo, and its admin as someone whose browser asks for Chinese sees it. They share one seeding, which is slow."""

import re
import subprocess
import time
import zoneinfo
from collections import deque
from urllib.parse import parse_qsl, urljoin, urlsplit

import polib
import pytest
from django.urls import resolve
from django.utils import translation

from routingplane.locale import update
from rules.admin import protocols
from rules.catalog.presets import PRESETS
from rules.engine import vocabulary
from tests.bad_input.urls import patterns
from tests.rules.learning import samples
from tests.support.client import Client, answers
from tests.support.demo import Demo
from tests.support.deployment import COMMAND, clean_environment
from tests.support.page_text import PageText
from tests.support.processes import Process, free_port

BROWSER = "zh-CN,zh;q=0.9,en;q=0.8"
CHINESE = re.compile(r"[\u4e00-\u9fff]")
WORD = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_./:@+-]*[A-Za-z0-9_]")
# Names, units, and what is typed into a policy file or sent to the API.
SAME_IN_CHINESE = {
    *("routingplane", "English", "en", "Ctrl", "ESC", "ms", "rpm", "tpm", "USD"),
    *(*vocabulary.SCENES, *vocabulary.CATEGORIES, *vocabulary.CAPABILITIES, *vocabulary.TIERS),
    *(*vocabulary.EFFORTS, *vocabulary.SUMMARIES, *protocols.NAMES.values()),
    *(preset.name for preset in PRESETS.values()),
    *zoneinfo.available_timezones(),
}
BEHIND_A_FORM = ("billing/wallet/open/?project=shop&user=user-201", "money/reprice/?item=haiku")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("demo"), free_port()
    env = clean_environment(DATABASE_URL="postgres://127.0.0.1:1/never-touched")
    process = Process("demo", [COMMAND, "demo", "--port", port], home, env=env, ready=lambda: answers(port, "/readyz"))
    try:
        process.start(wait=False).wait_until_ready(300)
        yield Demo(port, process.log, home)
    finally:
        process.kill()


@pytest.fixture
def visitor(demo):
    with demo.signed_in(BROWSER) as visitor:
        yield visitor


def test_the_demo_has_traffic_paused_work_and_a_key_that_works(demo):
    api = Client([demo.port], demo.key)
    assert api.route(model="auto", user_id="newcomer")["rule"]["id"] == "welcome"
    assert len(api.get("/v1/decisions?status=paused&project=research")["data"]) == 3
    assert api.get("/v1/decisions?status=settled&limit=1000")["has_more"]
    assert [each["status"] for each in api.get("/v1/rollouts")["data"]] == ["rolled_back", "promoted"]
    with demo.database() as database:
        fallen = "SELECT DISTINCT policy_version FROM audit_result WHERE strategy LIKE 'fallback%'"
        assert database.execute(fallen).fetchall() == [(5,)]
    assert not (demo.home / ".routingplane").exists()


def test_the_command_that_it_prints_checks_its_own_books(demo):
    (command,) = re.findall(r"^ROUTINGPLANE_HOME=.* ledger verify$", demo.log, re.M)
    checked = subprocess.run(command, shell=True, env=clean_environment(), capture_output=True, text=True)
    assert re.match(r"The ledger adds up: \d,\d{3} entries", checked.stdout), checked


def english_in(texts, data):
    """The texts with a word that is neither part of the data nor kept by a translation."""
    catalogue = polib.pofile(str(update.CATALOGUE))
    translations = " ".join(each.msgstr_plural.get(0, each.msgstr) for each in catalogue)
    known = {*SAME_IN_CHINESE, *data, *WORD.findall(re.sub(r"%\(\w+\)|\{\w.*?\}|<.*?>", " ", translations))}
    # A heading gives an id a capital letter.
    known |= {each[:1].upper() + each[1:] for each in data}
    phrases = [each for each in known if not WORD.fullmatch(each) and re.search("[A-Za-z]{2}", each)]
    phrases.sort(key=len, reverse=True)

    def has_english(text):
        # The admin shows the first letters of a password's random salt and hash.
        text = re.sub(r"\S+\*{4,}", "", text)
        return any(word.rstrip(":").isalpha() and word not in known for word in WORD.findall(text))

    def without_phrases(text):
        for phrase in phrases:
            text = text.replace(phrase, " ")
        return text

    return [text for text in texts if has_english(text) and has_english(without_phrases(text))]


def assert_all_chinese(demo, responses, typed=()):
    texts = {text: each.url.removeprefix(demo.url) for each in responses for text in PageText(each.text).texts}
    left = english_in(texts, {*demo.stored_text(codes=False), *typed})
    assert not left, "Never marked for translation:\n" + "\n".join(f"{texts[text]}: {text}" for text in left)


def crawl(visitor):
    """One page of each kind that links lead to, and every tab."""
    start = f"{visitor.url}/admin/"
    waiting, seen = deque([start]), set()
    while waiting:
        with visitor.get(waiting.popleft(), stream=True) as response:
            assert response.status_code == 200, response.url
            if not response.headers["Content-Type"].startswith("text/html"):
                continue
            links = [urljoin(response.url, each).partition("#")[0] for each in PageText(response.text).links]
        yield response
        for link in links:
            if link.startswith(start):
                parts = urlsplit(link)
                query = dict(parse_qsl(parts.query, keep_blank_values=True))
                if (kind := (resolve(parts.path).route, query.get("tab"), "rollback" in query)) not in seen:
                    seen.add(kind)
                    waiting.append(link)


def test_english_is_told_from_data():
    texts = ["规则", "Everyday chat 的副本", "user-7 · haiku", "Save", "3 calls", "规则 of haiku"]
    assert english_in(texts, {"Everyday chat", "haiku"}) == texts[3:]


def test_every_page_is_in_chinese_and_so_is_every_form_sent_empty(demo, visitor):
    pages = list(crawl(visitor))
    paths = {urlsplit(each.url).path for each in pages}
    lists = {route for route, entry in patterns() if (entry.name or "").endswith("_changelist")}
    # The sidebar leads to the one row of settings, and refused records are linked only where there are some.
    assert lists - paths <= {"/admin/rules/settings/", "/admin/audit/refused/"}
    pages += [visitor.submit(path) for path in paths if path.endswith("/add/")]
    for status in ("paused", "rejected", "settled"):
        for decision in Client([demo.port], demo.key).get(f"/v1/decisions?status={status}&limit=1")["data"]:
            pages.append(visitor.open(f"/admin/audit/result/{decision['id']}/"))
    pages += [visitor.open(path) for path in ("/admin/audit/refused/", "/admin/audit/result/rrt-0/", "/admin/none/")]
    pages += [visitor.open(f"/admin/{path}") for path in BEHIND_A_FORM]
    pages += [visitor.submit("/admin/logout/"), visitor.open("/admin/login/")]
    assert_all_chinese(demo, pages)


def test_a_change_is_reviewed_in_chinese_and_stored_in_english(demo, visitor):
    before = demo.stored_text()
    pages = [visitor.submit("/admin/policy/draft/mode/", {"mode": "draft"})]
    pages.append(visitor.submit("/admin/rules/task/add/", {"name": "tidy", "tier": "lite"}))
    pages.append(visitor.submit("/admin/playground/", {"policy": "draft", "scene": "chat", "model": "auto"}))
    pages.append(draft := visitor.open("/admin/policy/draft/"))
    pages += [visitor.open(link) for link in PageText(draft.text).links if "/replays/" in link]
    pages.append(visitor.submit("/admin/policy/draft/publish/", PageText(draft.text).hidden_fields))
    assert "已发布" in pages[-1].text
    pages.append(visitor.submit("/admin/policy/draft/mode/", {"mode": "off"}))
    pages.append(visitor.submit("/admin/rules/task/tidy/delete/", {"post": "yes"}))
    pages.append(visitor.submit("/admin/access/apikey/add/", {"name": "tidy", "role": "service"}))
    pages.append(visitor.open("/admin/policy/history/"))
    # The draft's note is stored, and so is in English.
    assert_all_chinese(demo, pages, {"tidy", 'Added task "tidy"'})
    stored = demo.stored_text() - before
    assert 'Deleted task "tidy"' in stored
    assert [text for text in stored if CHINESE.search(text)] == []


def test_a_router_is_trained_in_chinese(demo, visitor):
    fields = {"name": "subjects", "weak": "small", "strong": "large"}
    refused = visitor.submit("/admin/routers/train/", fields, files={"file": ("a.csv", b"prompt,small\nhi,1")})
    assert "没有 &#x27;large&#x27; 列" in refused.text
    pages = [
        visitor.submit(
            "/admin/routers/train/", fields, files={"file": ("a.csv", samples.as_csv(samples.examples(100)))}
        )
    ]
    for _ in range(600):
        if "/subjects@" in (latest := visitor.get(pages[0].url)).url:
            break
        time.sleep(0.2)
    assert "优于随机" in latest.text
    assert_all_chinese(demo, [*pages, latest, visitor.open("/admin/routers/")], fields.values())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("format: 1\nformat: 1", "p.yaml 第 2 行：键“format”出现了两次"),
        (
            "format: 1\nproviders: [{id: a, base_url: ftp}]",
            "`base_url` 必须是 http 或 https 地址（位置：providers[0].base_url）",
        ),
        ("format: 1\nrules: [{id: a, target: {model: gone}}]", "没有 ID 或模型 ID 为“gone”的模型"),
        ("format: 1\nrules: [{id: a, colour: red}]", "未知字段 `colour`"),
    ],
)
def test_the_engine_complains_in_chinese(visitor, text, complaint):
    assert complaint in visitor.submit("/admin/policy/upload/", files={"file": ("p.yaml", text)}).text


def test_the_api_answers_in_english(demo, visitor):
    visitor.headers["Authorization"] = f"Bearer {demo.key}"
    visitor.cookies["django_language"] = "zh-hans"
    assert CHINESE.search(visitor.open("/admin/").text)
    why = visitor.post(f"{demo.url}/v1/route", json={"model": "haiku", "dry_run": True}).json()["why"]
    assert why == "haiku was asked for by name"
    refusal = visitor.post(f"{demo.url}/v1/keys", json={"name": "a", "project": "gone"}).json()["error"]
    assert refusal["message"] == 'No project has the id "gone".'
    for reply in (visitor.delete(f"{demo.url}/v1/route"), visitor.open("/v1/decisions?status=odd")):
        assert not CHINESE.search(reply.json()["error"]["message"])


@pytest.mark.parametrize(
    "path",
    ["money/statements/?csv=file", "billing/entry/?export=csv&project=shop", "policy/history/2/export/"],
)
def test_a_file_is_the_same_in_both_languages(demo, visitor, path):
    file = visitor.open(f"/admin/{path}")
    assert "attachment" in file.headers["Content-Disposition"]
    assert file.content == demo.signed_in("en").open(f"/admin/{path}").content


def test_numbers_keep_their_commas_and_dates_fit_their_fields(visitor):
    assert re.search(r">\d{1,3},\d{3}<", visitor.open("/admin/").text)
    dates = re.findall(r'<input type="date"[^>]* value="([^"]*)"', visitor.open("/admin/").text)
    assert dates
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\d", each) for each in dates)


def test_the_switch_overrules_the_browser(demo, page):
    page.goto(f"{demo.url}/admin/login/?next=/admin/rules/rule/")
    page.get_by_role("button", name="简体中文").click()
    page.get_by_label("用户名").fill("admin")
    page.fill("[name=password]", demo.password)
    page.get_by_role("button", name="登录").click()
    page.get_by_role("link", name="仪表盘").wait_for()
    page.get_by_text("unfold_more").click()
    page.get_by_role("button", name="English").click()
    page.get_by_role("link", name="Dashboard").wait_for()
    assert page.url == f"{demo.url}/admin/rules/rule/"


def test_a_refusal_names_the_role_in_chinese(staff):
    with translation.override(None):
        page = staff("analyst").get("/admin/rules/rule/add/", headers={"Accept-Language": BROWSER}).text
    assert "此操作需要角色：运维" in page
    assert "你的角色是分析员" in page
