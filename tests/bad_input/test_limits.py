"""Past each limit there is a prompt 4xx that names it, from a server whose memory is capped."""

import contextlib
import http.client
import json
import select

import psutil
import pytest

MIB = 2**20
HEADROOM = 400 * MIB
HI = [{"role": "user", "content": "Hi"}]
LONG = "x" * 256
YAML = {"Content-Type": "application/yaml"}
BODY_LIMITS = [("POST", "/v1/route", 8), ("PUT", "/v1/policy", 16), ("POST", "/v1/chat/completions", 32)]
BODY_LIMITS += [("POST", "/v1/messages", 32)]
pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="only Linux can cap another process's memory")


@pytest.fixture(scope="module")
def capped(embedded, policy):
    embedded.publish(policy)
    assert embedded.api.post("/v1/chat/completions", {"model": "auto", "messages": HI}).status == 200
    for process in embedded.webs[0].family():
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + HEADROOM,) * 2)
    return embedded


@pytest.fixture
def api(capped):
    """Whatever was refused, the server goes on, with the policy that it had."""
    version = capped.api.route()["policy_version"]
    yield capped.client(capped.key, timeout=20)
    assert capped.api.route()["policy_version"] == version
    assert "MemoryError" not in capped.logs


@contextlib.contextmanager
def started(api, method, path, headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", api.ports[0], timeout=20)) as connection:
        connection.putrequest(method, path)
        for name, value in {"Authorization": f"Bearer {api.key}", **headers}.items():
            connection.putheader(name, value)
        connection.endheaders()
        yield connection


@pytest.mark.parametrize(("method", "path", "limit"), BODY_LIMITS)
def test_a_body_declared_too_large_is_refused_before_any_of_it_is_sent(api, method, path, limit):
    with started(api, method, path, {"Content-Length": limit * MIB + 1}) as connection:
        response = connection.getresponse()
        assert (response.status, f"{limit} MiB" in response.read().decode()) == (413, True)


@pytest.mark.parametrize(("method", "path", "limit"), BODY_LIMITS)
def test_a_client_that_sends_all_of_a_body_before_it_listens_still_hears_the_limit(api, method, path, limit):
    reply = api.request(method, path, b" " * (2 * limit * MIB))
    assert (reply.status, f"{limit} MiB" in reply["error"]["message"]) == (413, True)


def test_a_large_call_with_a_bad_key_hears_why_it_is_refused(capped):
    assert capped.client("wrong").post("/v1/chat/completions", b" " * (20 * MIB)).status == 401


@pytest.mark.parametrize(("method", "path", "limit"), BODY_LIMITS)
def test_a_chunked_body_that_does_not_end_is_refused_near_its_limit(api, method, path, limit):
    chunk, sent = b"%x\r\n%b\r\n" % (MIB, b" " * MIB), 0
    with started(api, method, path, {"Transfer-Encoding": "chunked"}) as connection:
        with contextlib.suppress(ConnectionError):
            while sent < 1000 and not select.select([connection.sock], [], [], 0)[0]:
                connection.send(chunk)
                sent += 1
        response = connection.getresponse()
        assert (response.status, f"{limit} MiB" in response.read().decode()) == (413, True)
    assert sent < limit + 32


def test_a_body_at_its_limit_is_served(api):
    body = json.dumps({"prompt": "", "input_tokens": 1}).encode()
    assert api.post("/v1/route", body.replace(b'""', b'"%b"' % (b"a" * (8 * MIB - len(body))))).status == 200


def nested(depth):
    return {"not": nested(depth - 1)} if depth else {"users": ["ann"]}


def with_rules(*conditions):
    rules = [{"id": f"r{n}", "condition": each, "target": {"cheapest": True}} for n, each in enumerate(conditions)]
    return {"format": 1, "rules": rules}


def aliases(kind):
    """Under a kilobyte, which would be a billion conditions if it were spelt out."""
    rules = ["- {id: r0, target: {cheapest: true}, condition: &c0 {users: [ann]}}"]
    for level in range(1, 9):
        inner = ", ".join([f"*c{level - 1}"] * 14)
        condition = f"{{anyOf: [{inner}]}}" if kind == "list" else f"{{<<: [{inner}]}}"
        rules.append(f"- {{id: r{level}, target: {{cheapest: true}}, condition: &c{level} {condition}}}")
    return "\n".join(["format: 1", "rules:", *rules, "unknown: 1"]).encode()


def filled(start, each, end, mib):
    return start + each * ((mib * MIB - len(start) - len(end)) // len(each)) + end


PAST_A_LIMIT = {
    "rules": lambda api: (api.put("/v1/policy", with_rules(*[{}] * 10_001)), "10000"),
    "items": lambda api: (
        api.put("/v1/policy", {"format": 1, "items": [{"id": f"m{n}", "provider": "p"} for n in range(10_001)]}),
        "10000",
    ),
    "nesting": lambda api: (api.put("/v1/policy", with_rules(nested(9))), "limit of 8"),
    "nesting past the reader's depth": lambda api: (api.put("/v1/policy", with_rules(nested(600))), "nested 8 deep"),
    "id in a policy": lambda api: (api.put("/v1/policy", {"format": 1, "providers": [{"id": LONG}]}), "255"),
    "id in a body": lambda api: (api.route(user_id=LONG), "255"),
    "id in a path": lambda api: (api.put(f"/v1/projects/{LONG}", {}), "255"),
    "id in a header": lambda api: (api.post("/v1/route", {}, {"Idempotency-Key": LONG}), "255"),
    "id in the gateway": lambda api: (api.post("/v1/chat/completions", {"messages": HI, "model": LONG}), "255"),
    "metadata": lambda api: (api.route(metadata={f"k{n}": "v" for n in range(65)}), "64"),
    "candidates": lambda api: (
        api.post("/v1/select", {"query": "q", "candidates": [{"id": n, "text": ""} for n in range(201)]}),
        "200",
    ),
    "a key's models": lambda api: (api.post("/v1/keys", {"name": "k", "models": ["cheap"] * 1001}), "1000"),
    "a budget's caps": lambda api: (
        api.put(
            "/v1/projects/default/budgets/b", {"cap_usd": 1, "per_user": True, "caps": dict.fromkeys(range(10_001), 1)}
        ),
        "10000",
    ),
    "user of a wallet": lambda api: (api.get(f"/v1/projects/default/wallets/{LONG}"), "255"),
    "reference of a grant": lambda api: (
        api.post("/v1/projects/default/wallets/ann/grants", {"credits": 1, "reference": LONG}),
        "255",
    ),
    "NUL in an id": lambda api: (api.route(user_id="a\0b"), "NUL"),
    "NUL in metadata": lambda api: (api.route(metadata={"k": "\0"}), "NUL"),
    "NUL in a path": lambda api: (api.put("/v1/projects/a%00b", {}), "NUL"),
    "YAML aliases": lambda api: (api.put("/v1/policy", aliases("list"), YAML), "Aliases"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_with_the_limits_name(api, limit):
    reply, words = PAST_A_LIMIT[limit](api)
    assert 400 <= reply.status < 500, reply
    assert words in reply["error"]["message"].replace(",", "")


COSTLY = {
    "YAML merges": lambda: ("PUT", "/v1/policy", aliases("merge"), YAML),
    "deep YAML": lambda: ("PUT", "/v1/policy", b"format: 1\nrules: " + b"[" * 400_000, YAML),
    "wide YAML": lambda: ("PUT", "/v1/policy", filled(b"format: 1\nrules: [", b"{},", b"{}]", 16), YAML),
    "long YAML": lambda: ("PUT", "/v1/policy", filled(b"format: 1\nrules:\n", b"- - -\n", b"", 16), YAML),
    "deep policy": lambda: ("PUT", "/v1/policy", b'{"format":1,"rules":[{"condition":' + b'{"not":' * 400_000),
    "wide policy": lambda: ("PUT", "/v1/policy", filled(b'{"format":1,"rules":[', b"{},", b"{}]}", 16)),
    "wide metadata": lambda: (
        "POST",
        "/v1/route",
        b'{"metadata":{%b}}' % b",".join(b'"%d":""' % n for n in range(600_000)),
    ),
    "wide usage": lambda: ("POST", "/v1/decisions/rrt-0/usage", filled(b'{"usage":{"more":[', b"{},", b"{}]}}", 8)),
    "wide key": lambda: ("POST", "/v1/keys", filled(b'{"name":"k","models":[', b'"a",', b'"a"]}', 8)),
    "huge grant": lambda: (
        "POST",
        "/v1/projects/default/wallets/ann/grants",
        b'{"credits":"1e999999999","reference":"r"}',
    ),
    "deep response input": lambda: ("POST", "/v1/responses", filled(b'{"input":[{"content":', b"[", b"", 32)),
    "deep Anthropic messages": lambda: (
        "POST",
        "/v1/messages",
        filled(b'{"max_tokens":1,"messages":[{"content":', b"[", b"", 32),
    ),
    "wide toolsets": lambda: ("POST", "/v1/route", filled(b'{"toolsets":[', b'"a",', b'"a"]}', 8)),
    "long number": lambda: ("POST", "/v1/route", filled(b'{"input_tokens":', b"9", b"}", 8)),
    "huge exponent": lambda: ("PUT", "/v1/projects/default/budgets/b", b'{"cap_usd":"1e-999999999"}'),
    "deep messages": lambda: ("POST", "/v1/chat/completions", filled(b'{"messages":[{"content":', b"[", b"", 32)),
    "wide selection": lambda: (
        "POST",
        "/v1/select",
        filled(b'{"query":"q","candidates":[', b'{"id":1,"text":""},', b'{"id":1,"text":""}]}', 32),
    ),
    "wide tools": lambda: (
        "POST",
        "/v1/select",
        filled(b'{"query":"q","candidates":[],"tools":[', b"{},", b"{}]}", 32),
    ),
}


@pytest.mark.parametrize("shape", COSTLY)
def test_a_body_within_its_size_that_would_be_vast_in_memory_is_refused(api, shape):
    reply = api.request(*COSTLY[shape]())
    assert 400 <= reply.status < 500, reply
    assert reply["error"]["message"]


def test_a_project_may_have_ten_thousand_paused_decisions(capped, api):
    api.put("/v1/projects/full", {})
    api.put("/v1/projects/full/budgets/none", {"cap_usd": 0})
    assert (paused := api.route(project="full")).status == 202
    columns = [row[1] for row in capped.sql("pragma table_info(billing_ticket)")]
    copies = ", ".join("id || n" if name == "id" else name for name in columns)
    capped.sql(
        "with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < 9998) "
        f"insert into billing_ticket select {copies} from billing_ticket, numbers where id = '{paused['id']}'"
    )
    assert api.route(project="full").status == 202
    refused = api.route(project="full")
    assert (refused.status, "10,000" in refused["error"]["message"]) == (429, True)
