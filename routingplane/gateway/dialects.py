"""Where a provider is reached, and how it wants a request spelt.

`openai` takes the output limit as `max_completion_tokens`, since OpenAI's reasoning models refuse the older name.
`classic` takes `max_tokens`, since Ollama and others ignore the newer one without a word, and would run past a hold.
"""

from functools import lru_cache
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from routingplane.gateway.chat import Chat
from routingplane.gateway.failures import Failure
from routingplane.gateway.fields import join
from rules.engine.decision import Choice

_OPENAI_HOSTS = (".openai.com", ".openai.azure.com", ".cognitiveservices.azure.com", ".amazonaws.com", ".api.aws")
_REWRITTEN = frozenset(("max_tokens", "max_completion_tokens", "reasoning_effort", "stream_options", "model", "n"))


class Endpoint(NamedTuple):
    url: URL
    limit_field: str
    proxy: str | None

    def headers(self, secret: str) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "User-Agent": "routingplane"}
        if secret and "api-version" in self.url.query:
            # Azure's addresses for one deployment.
            headers["api-key"] = secret
        elif secret:
            headers["Authorization"] = f"Bearer {secret}"
        return headers


@lru_cache(maxsize=4096)
def endpoint_of(base_url: str, dialect: str) -> Endpoint:
    try:
        base = URL(base_url)
        host = base.host or ""
    except ValueError:
        raise Failure("not_configured") from None
    path = base.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    modern = dialect == "openai" or (not dialect and host.endswith(_OPENAI_HOSTS))
    proxy = getproxies().get("https") if base.scheme == "https" and not proxy_bypass(host) else None
    return Endpoint(base.with_path(path, keep_query=True), "max_completion_tokens" if modern else "max_tokens", proxy)


def spell(chat: Chat, choice: Choice, endpoint: Endpoint, limit: int | None) -> bytes:
    """The caller's body, as this model is to get it."""
    body = {name: value for name, value in chat.fields.items() if name not in _REWRITTEN}
    body["model"] = choice.model
    if limit is not None:
        body[endpoint.limit_field] = limit
    # Newer models refuse any `n`, even 1.
    if chat.choices > 1:
        body["n"] = chat.choices
    if reasoning := choice.params.get("reasoning"):
        body["reasoning_effort"] = reasoning["effort"]
    if chat.stream:
        body["stream_options"] = chat.fields.get("stream_options", {}) | {"include_usage": True}
    return join(body)
