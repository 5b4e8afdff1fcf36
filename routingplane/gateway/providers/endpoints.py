"""Where a provider takes one protocol, and how it wants requests for one model written."""

import re
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from typing import NamedTuple

from django.conf import settings
from django.utils.translation import gettext_noop
from msgspec.structs import replace
from yarl import URL

from routingplane.core.proxies import proxy_for
from routingplane.gateway.protocols import Quirks, model_quirks
from routingplane.gateway.providers.failures import Failure
from routingplane.gateway.providers.vendors import Vendor, vendor_of
from rules.engine.document import Provider

# People paste the address of an endpoint where its base is asked for.
_ENDPOINT = re.compile(r"/(chat/completions|responses|messages|embeddings)$")
_VERTEX = re.compile(r"(/locations/[^/]+)(/publishers/(google|anthropic))?$")
_PUBLISHERS = {"gemini": "google", "messages": "anthropic"}


class Endpoint(NamedTuple):
    """`key_header` is the header that carries an API key; None means `Authorization: Bearer`."""

    base: URL
    vendor: Vendor
    quirks: Quirks
    key_header: str | None
    proxy: URL | None

    def url(self, path: str) -> URL:
        return _joined(self.base, path)

    def may_get_token(self, auth: str) -> bool:
        """A cloud's token opens far more than its models, so whoever edits the policy may not send it just anywhere."""
        host = self.base.host or ""
        if self.vendor.takes_token == auth or host in (*settings.CLOUD_TOKEN_HOSTS, "localhost"):
            return True
        try:
            return ip_address(host).is_loopback
        except ValueError:
            return False


def endpoint_of(provider: Provider, protocol: str, model: str) -> Endpoint:
    return _endpoint(provider.base_url, provider.dialect, protocol, model)


@lru_cache(maxsize=16_384)
def _endpoint(base_url: str, dialect: str, protocol: str, model: str) -> Endpoint:
    try:
        base = URL(base_url)
        host = base.host or ""
    except ValueError:
        raise Failure("not_configured", cause=gettext_noop("the provider's base URL cannot be read")) from None
    vendor, path = vendor_of(host), _ENDPOINT.sub("", base.raw_path.rstrip("/"))
    # The path tells Vertex where a proxy or a private address hides its host.
    cloud = "vertex" if "/projects/" in path and _VERTEX.search(path) else vendor.cloud
    if cloud == "vertex" and protocol in _PUBLISHERS:
        path = _VERTEX.sub(rf"\1/publishers/{_PUBLISHERS[protocol]}", path)
    modern = dialect == "openai" if dialect else vendor.limit_field == "max_completion_tokens"
    usual = model_quirks(model)
    quirks = replace(
        usual,
        limit_field="max_completion_tokens" if modern else "max_tokens",
        short_call_ids=usual.short_call_ids or vendor.short_call_ids,
        needs_reasoning_content=usual.needs_reasoning_content or vendor.needs_reasoning_content,
        chat_cache_marks=vendor.marks_for_claude and "claude" in model.lower(),
        cloud=cloud,
    )
    base = base.with_path(path, encoded=True, keep_query=True)
    return Endpoint(base, vendor, quirks, _key_header(base, protocol, cloud), _proxy(base))


def _proxy(base: URL) -> URL | None:
    if base.scheme != "https" or not (address := proxy_for(str(base))):
        return None
    with suppress(ValueError):
        if (proxy := URL(address)).host and proxy.scheme in ("http", "https"):
            return proxy
    raise Failure("not_configured", cause=gettext_noop("HTTPS_PROXY is not an http or https address"))


def _key_header(base: URL, protocol: str, cloud: str | None) -> str | None:
    if protocol == "gemini":
        return "x-goog-api-key"
    if protocol == "messages":
        return None if cloud else "x-api-key"
    # Azure's older addresses, one for each deployment.
    return "api-key" if "api-version" in base.query else None


@lru_cache(maxsize=16_384)
def _joined(base: URL, path: str) -> URL:
    path, _, query = path.partition("?")
    return base.with_path(base.raw_path.rstrip("/") + path, encoded=True, keep_query=True).extend_query(query)
