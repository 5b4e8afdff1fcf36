import json

import pytest

from routingplane.gateway.protocols import read_request, write_request
from routingplane.gateway.providers.endpoints import endpoint_of
from routingplane.gateway.providers.failures import Failure
from routingplane.gateway.upstream import Upstream
from rules.engine.document import Item, Provider

VERTEX = "https://europe-west1-aiplatform.googleapis.com/v1/projects/p/locations/europe-west1"
OLD_AZURE = "https://x.openai.azure.com/openai/deployments/d"


def endpoint(base_url, protocol="chat", **terms):
    return endpoint_of(Provider("p", base_url=base_url, **terms), protocol, "m")


def written(base_url, protocol="chat", dialect="", **fields):
    provider = Provider("p", base_url=base_url, dialect=dialect)
    upstream = Upstream(Item("m", "p"), provider, protocol, endpoint_of(provider, protocol, "m"), "")
    incoming = read_request(
        "chat", json.dumps({"messages": [{"role": "user", "content": "Hi"}], **fields}).encode(), {}
    )
    outgoing = write_request(incoming, upstream.target(limit=50))
    return str(upstream.endpoint.url(outgoing.path)), json.loads(outgoing.body)


@pytest.mark.parametrize(
    ("base_url", "protocol", "url", "key_header"),
    [
        ("https://api.openai.com/v1/", "responses", "https://api.openai.com/v1/responses", None),
        ("https://a.test/v1/chat/completions", "chat", "https://a.test/v1/chat/completions", None),
        (f"{OLD_AZURE}/?api-version=1", "chat", f"{OLD_AZURE}/chat/completions?api-version=1", "api-key"),
        ("https://api.anthropic.com/v1", "messages", "https://api.anthropic.com/v1/messages", "x-api-key"),
        ("https://a.test/v1beta", "gemini", "https://a.test/v1beta/models/m:generateContent", "x-goog-api-key"),
        (f"{VERTEX}/publishers/google", "messages", f"{VERTEX}/publishers/anthropic/models/m:rawPredict", None),
        ("https://a.test", "converse", "https://a.test/model/m/converse", None),
    ],
)
def test_each_protocol_has_its_path_and_its_header_for_the_key(base_url, protocol, url, key_header):
    assert (written(base_url, protocol)[0], endpoint(base_url, protocol).key_header) == (url, key_header)


@pytest.mark.parametrize(
    ("base_url", "dialect", "field"),
    [
        ("https://api.openai.com/v1", "", "max_completion_tokens"),
        ("https://x.openai.azure.com/openai/v1", "", "max_completion_tokens"),
        ("https://x.services.ai.azure.com/openai/v1", "", "max_completion_tokens"),
        ("https://notopenai.com/v1", "", "max_tokens"),
        ("http://localhost:9000/v1", "openai", "max_completion_tokens"),
        ("https://api.openai.com/v1", "classic", "max_tokens"),
    ],
)
def test_the_limit_is_spelt_as_the_provider_expects(base_url, dialect, field):
    _, body = written(base_url, dialect=dialect, max_tokens=50, max_completion_tokens=60, n=1, routing={"task": "t"})
    assert body == {"model": "m", "messages": [{"role": "user", "content": "Hi"}], field: 50}


def test_mistral_is_spared_the_fields_that_it_refuses():
    _, body = written("https://api.mistral.ai/v1", stream=True, user="ann", store=False)
    assert set(body) == {"model", "messages", "max_tokens", "stream"}


def test_a_clouds_token_goes_only_to_its_own_hosts_and_those_that_the_server_lists(settings):
    settings.CLOUD_TOKEN_HOSTS = ["proxy.test"]
    urls = (VERTEX, "https://proxy.test/v1", OLD_AZURE, "https://aiplatform.googleapis.com.other.test/v1")
    assert [endpoint(url).may_get_token("google") for url in urls] == [True, True, False, False]


@pytest.fixture
def behind(monkeypatch, name):
    """The proxy of a provider that no earlier test has had."""

    def proxy(address, scheme="https"):
        monkeypatch.setenv("https_proxy", address)
        monkeypatch.setenv("no_proxy", "other.test")
        return endpoint(f"{scheme}://{name}.test/v1").proxy

    return proxy


@pytest.mark.parametrize("address", ["http://proxy.test:3128", "proxy.test:3128"])
def test_a_proxy_may_be_given_without_its_scheme_and_is_only_for_https(behind, address):
    assert (str(behind(address)), behind(address, "http")) == ("http://proxy.test:3128", None)


@pytest.mark.parametrize("address", ["http://ann:pass/word@proxy.test:3128", "socks5://proxy.test:1080", "http://"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(behind, address):
    with pytest.raises(Failure) as raised:
        behind(address)
    assert raised.value.kind == "not_configured"
    assert raised.value.summary.endswith("HTTPS_PROXY is not an http or https address")
