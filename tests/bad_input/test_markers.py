"""A marker prompt and marker secrets go down every path, and are then looked for everywhere that anything is kept."""

import re

import pytest
import requests

from tests.routingplane.gateway.providers import BREAK, answers, chunk, completion, fails, streams
from tests.support.deployment import Deployment
from tests.support.processes import eventually, free_port

PROMPT = "sql markerprompt7f3a"
ANSWER = "markeranswer91c2"
VARIABLE_KEY = "sk-markervariable55d0"
TYPED_KEY = "sk-markertyped08be"
WRONG_KEY = "rp-markerwrong6a41"
ASKED = [{"role": "system", "content": PROMPT}, {"role": "user", "content": PROMPT}]
EXPORTS = (
    ("policy", "export"),
    ("audit", "export", "--format", "csv"),
    ("audit", "export", "--format", "jsonl"),
    ("key", "list"),
)


class Browser(requests.Session):
    def __init__(self, deployment, login):
        super().__init__()
        self.url, self.trust_env = deployment.url, False
        self.get(f"{self.url}/admin/login/")
        self.submit("/admin/login/", username=login.name, password=login.password)

    def submit(self, path, **fields):
        return self.post(self.url + path, {"csrfmiddlewaretoken": self.cookies["csrftoken"], **fields})

    def pages(self):
        """All that the sidebar leads to, and the first of each kind of page that those lead to."""
        seen, waiting = {}, ["/admin/"]
        while waiting:
            path = waiting.pop()
            if (kind := re.sub(r"rrt-\w+|\d+|\?.*", "", path)) not in seen and "logout" not in path:
                seen[kind] = self.get(self.url + path).text
                waiting += re.findall(r'href="(/admin/[^"#]*)"', seen[kind])
        return seen


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.services)], ids=["embedded", "production"])
def server(request):
    with Deployment(services=request.param, env={"LOCAL_API_KEY": VARIABLE_KEY, "LOG_LEVEL": "DEBUG"}) as deployment:
        yield deployment


def set_up(server, browser, provider, policy):
    providers = [
        {"id": "local", "base_url": provider.url, "api_key_env": "LOCAL_API_KEY"},
        {"id": "typed", "base_url": provider.url},
        {"id": "down", "base_url": f"http://127.0.0.1:{free_port()}/v1", "api_key_env": "LOCAL_API_KEY"},
    ]
    names = ("refuses", "unauthorised", "limited", "breaks", "garbles")
    items = [{"id": name, "provider": "local", "order": 1} for name in names]
    items += [{"id": name, "provider": name, "order": 1} for name in ("typed", "down")]
    server.publish(policy | {"providers": providers, "items": policy["items"] + items})
    type_key(browser, provider)
    for project, cap in (("team", 10), ("spent", 0)):
        server.api.put(f"/v1/projects/{project}", {})
        server.api.put(f"/v1/projects/{project}/budgets/all", {"cap_usd": cap})

    # Providers quote what they were sent.
    provider.reset()
    provider.script("strong", answers(completion(ANSWER)))
    provider.script("refuses", fails(400, f"Bad content: {PROMPT}", code=PROMPT, param=PROMPT))
    provider.script("unauthorised", fails(401, f"Incorrect API key: {VARIABLE_KEY}"))
    provider.script("limited", fails(429, f"{PROMPT} {VARIABLE_KEY}"))
    provider.script("breaks", streams(chunk({"content": ANSWER}), 0.05, BREAK))
    provider.script("garbles", answers({"choices": PROMPT, "usage": {"prompt_tokens": PROMPT}}))


def type_key(browser, provider):
    path = "/admin/catalog/provider/typed/change/"
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', browser.get(browser.url + path).text))
    fields = hidden | {"id": "typed", "protocol": "chat"}
    fields |= {"api_key": TYPED_KEY, "in_service": "on", "cache": "auto", "retries": 1}
    assert TYPED_KEY not in browser.submit(path, **fields, base_url="not an address").text
    assert browser.submit(path, **fields, base_url=provider.url).history


def send_down_every_path(server, browser):
    """Returns what callers were told, which may quote their own prompt, but never a provider's key."""
    api = server.api
    replies = [
        api.route(prompt=PROMPT, user_id="ann", explain=True),
        api.route(prompt=PROMPT, project="team", action_result_id="once"),
        api.route(prompt=f"{PROMPT}!", project="team", action_result_id="once"),
        api.route(prompt=PROMPT, project="spent"),
        api.route(prompt=PROMPT, model="nothing"),
        api.route(prompt=PROMPT, misspelt=1),
        api.post("/v1/route", b'{"prompt": "%b' % PROMPT.encode()),
        server.client(WRONG_KEY).route(prompt=PROMPT),
    ]
    assert [each.status for each in replies] == [200, 200, 409, 202, 422, 400, 400, 401]
    usage = {"prompt_tokens": 5, "completion_tokens": 5, "echo": PROMPT}
    replies.append(api.post(f"/v1/decisions/{replies[1]['id']}/usage", {"usage": usage}))

    for model in ("auto", "cheap", "typed", "refuses", "garbles", "unauthorised", "limited", "down"):
        replies.append(api.post("/v1/chat/completions", {"model": model, "messages": ASKED}))
    for model in ("cheap", "breaks"):
        replies.append(api.post("/v1/chat/completions", {"model": model, "messages": ASKED, "stream": True}))
    for project in ("team", "spent"):
        replies.append(api.post("/v1/chat/completions", {"messages": ASKED, "routing": {"project": project}}))
    for model in ("cheap", "refuses"):
        asked = {"model": model, "system": PROMPT, "messages": ASKED[1:]}
        replies.append(api.post("/v1/messages", asked | {"max_tokens": 10}))
        replies.append(api.post("/v1/messages/count_tokens", asked))
        replies.append(api.post("/v1/responses", {"model": model, "instructions": PROMPT, "input": PROMPT}))
    replies.append(api.post("/v1/chat/completions", {"messages": PROMPT}))
    replies.append(api.post("/v1/select", {"query": PROMPT, "candidates": [{"id": "a", "text": PROMPT}]}))
    assert replies[-1].status == 200

    tried = {"model": "auto", "scene": "chat", "project": "team", "prompt": PROMPT}
    assert "its prompt pattern" in browser.submit("/admin/playground/", **tried).text
    browser.submit("/admin/playground/", **tried, input_tokens="many")
    return "\n".join(f"{each.headers}{each.text}" for each in replies)


def tables(server):
    if not server.postgres:
        return {path.name: path.read_bytes().decode("latin-1") for path in server.home.rglob("*") if path.is_file()}
    names = server.sql("select tablename from pg_tables where schemaname = 'public'")
    return {name: str(server.sql(f"select t::text from {name} t")) for (name,) in names}


def redis_contents(server):
    client = server.redis.client
    read = {
        b"string": client.get,
        b"hash": client.hgetall,
        b"set": client.smembers,
        b"stream": client.xrange,
        b"list": lambda key: client.lrange(key, 0, -1),
        b"zset": lambda key: client.zrange(key, 0, -1),
        b"none": lambda key: None,
    }
    return str({key: read[client.type(key)](key) for key in client.scan_iter()})


def test_no_prompt_answer_or_secret_is_kept_anywhere(server, provider, policy):
    browser, kept = Browser(server, login := server.create_user()), {}
    set_up(server, browser, provider, policy)
    if server.redis:
        # Otherwise the records would leave the stream before they could be looked at.
        server.worker.freeze()
    key = server.api.post("/v1/keys", {"name": "rotated"})
    secrets = (key["key"], server.api.post(f"/v1/keys/{key['id']}/rotate", {"grace_seconds": 600})["key"])
    assert [server.client(each).get("/v1/models").status for each in secrets] == [200, 200]
    told = send_down_every_path(server, browser)
    if server.redis:
        kept["Redis"] = redis_contents(server)
        assert "its prompt pattern" in kept["Redis"]
        server.worker.thaw()
    eventually(lambda: len(server.api.get("/v1/decisions")["data"]) >= 17, what="the decisions are written")

    sent = {each.headers.get("Authorization") for each in provider.received}
    assert sent == {f"Bearer {VARIABLE_KEY}", f"Bearer {TYPED_KEY}"}
    assert (ANSWER in told, VARIABLE_KEY in told, TYPED_KEY in told) == (True, False, False)

    kept |= browser.pages() | tables(server)
    kept |= {" ".join(command): server.run(*command).stdout for command in EXPORTS}
    kept |= {path: server.api.get(path).text for path in ("/v1/decisions", "/v1/policy", "/v1/keys", "/metrics")}
    kept["logs"] = server.logs
    assert "its prompt pattern" in "".join(tables(server).values())
    markers = (PROMPT.split()[1], ANSWER, VARIABLE_KEY, TYPED_KEY, WRONG_KEY, server.key, login.password, *secrets)
    assert not [(marker, place) for marker in markers for place, text in kept.items() if marker in text]
