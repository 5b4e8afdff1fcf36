"""Why a provider did not answer, and so whose fault it is and what to try next."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import msgspec

from routingplane.gateway.fields import UNREADABLE

Kind = Literal[
    "bad_request",
    "context_overflow",
    "refused",
    "rate_limited",
    "no_credit",
    "bad_credentials",
    "not_found",
    "server_error",
    "unreachable",
    "timeout",
    "broken",
    "not_configured",
]
REDACTED = "[redacted]"

EXPLANATIONS: dict[Kind, str] = {
    "bad_request": "the provider refused the request as invalid",
    "context_overflow": "the request is too long for the model",
    "refused": "the provider would not serve this request",
    "rate_limited": "the provider is rate limiting",
    "no_credit": "the account with the provider is out of credit",
    "bad_credentials": "the provider refused its key",
    "not_found": "the provider knows no such model or address",
    "server_error": "the provider failed",
    "unreachable": "the provider could not be reached",
    "timeout": "the provider took too long",
    "broken": "the provider's answer broke off or could not be read",
    "not_configured": "the provider is not set up for the gateway",
}

_OVERFLOW = re.compile(
    "context_length_exceeded|exceed_context_size|maximum context length|input tokens exceed|prompt is too long|"
    "exceed context limit|exceeds the available context size|longer than the context length|"
    "exceeds the maximum number of tokens|exceeds the context window|input is too long|"
    "max_tokens must be at least 1"
)
_NO_CREDIT = re.compile(
    "insufficient_quota|credit_balance_exhausted|_(?:usage|spend)_limit_(?:exceeded|reached)|billing_error"
)
_BAD_KEY = re.compile("invalid_api_key|authentication_error")
# Anthropic and Gemini say these with a 400. Only a message's opening counts: the rest may quote the request,
# and a caller must not be able to put an item out of service by what it writes.
_NO_CREDIT_OPENINGS = ("your credit balance is too low", "credit balance is too low", "you have reached your specified")
_BAD_KEY_OPENINGS = ("api key not valid", "api key expired", "please pass a valid api key")
_RATE_LIMIT = re.compile("rate_limit|slow_down|resource_exhausted")


class Failure(Exception):
    """`error` is what the provider said, in OpenAI's shape, with the key taken out."""

    def __init__(
        self,
        kind: Kind,
        *,
        status: int | None = None,
        error: dict[str, Any] | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(kind)
        self.kind, self.status, self.error, self.retry_after = kind, status, error or {}, retry_after

    @property
    def summary(self) -> str:
        """Safe to keep: a provider's own words may quote the prompt."""
        return EXPLANATIONS[self.kind] + (f" (HTTP {self.status})" if self.status else "")


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if text := headers.get(name):
            try:
                seconds = (
                    float(text) * unit if text[-1].isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
                )
            except (ValueError, OverflowError):
                continue
            if math.isfinite(seconds):
                return max(seconds, 0)
    return None


def _error_in(body: bytes) -> dict[str, Any]:
    try:
        envelope = msgspec.json.decode(body)
    except UNREADABLE:
        return {"message": body.decode(errors="replace")}
    # Gemini wraps its envelope in a list, older vLLM has none, and FastAPI servers say `detail`.
    envelope = envelope[0] if isinstance(envelope, list) and envelope else envelope
    if not isinstance(envelope, dict):
        return {}
    error = envelope.get("error") or envelope.get("detail") or envelope
    return error if isinstance(error, dict) else {"message": error}


def _kind(status: int, error: dict[str, Any]) -> Kind:
    details = error.get("details")
    detail = details.get("error_code") if isinstance(details, dict) else ""
    labels = f"{error.get('type')} {error.get('code')} {error.get('status')} {detail}".lower()
    message = str(error.get("message", ""))[:2000].lower()
    if status < 300:
        # An error inside a 200 carries its real status as its code, or none.
        code = error.get("code")
        status = code if isinstance(code, int) else 429 if _RATE_LIMIT.search(labels) else 500
        status = 400 if status == 500 and "invalid_request" in labels else status
    if status == 402 or _NO_CREDIT.search(labels) or message.startswith(_NO_CREDIT_OPENINGS):
        return "no_credit"
    if status == 401 or _BAD_KEY.search(labels) or message.startswith(_BAD_KEY_OPENINGS):
        return "bad_credentials"
    if status == 429:
        # One request above the account's tokens a minute says nothing about the next.
        return "refused" if message.startswith("request too large") else "rate_limited"
    if status == 413 or _OVERFLOW.search(f"{labels} {message}"):
        return "context_overflow"
    if status == 403:
        return "refused"
    if status in (404, 405) or 300 <= status < 400:
        return "not_found"
    return "bad_request" if 400 <= status < 500 and status not in (408, 409) else "server_error"


def classify(status: int, body: bytes, headers: Mapping[str, str], secret: str) -> Failure:
    error = _error_in(body)
    kind = _kind(status, error)
    # A complaint about a key often quotes a part of it, which no search for the whole would find.
    said = {} if kind == "bad_credentials" else error
    safe = {
        name: (str(value).replace(secret, REDACTED) if secret else str(value))[:2000]
        for name in ("message", "type", "param", "code")
        if (value := said.get(name)) is not None
    }
    return Failure(kind, status=status if status >= 300 else None, error=safe, retry_after=retry_after(headers))
