"""Why a provider did not answer. That decides whose fault it is and what to try next."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec
from django.utils.translation import gettext_noop

from routingplane.gateway.protocols.fields import UNREADABLE, join
from routingplane.gateway.providers.vendors import OVERFLOWS, OVERLOADED, SERVER_STATUSES, SIGNS, STATUSES, Kind

REDACTED = "[redacted]"
EXPLANATIONS: dict[Kind, str] = {
    "bad_request": gettext_noop("the provider refused the request as invalid"),
    "context_overflow": gettext_noop("the request is too long for the model"),
    "filtered": gettext_noop("the provider's content filter refused the request"),
    "refused": gettext_noop("the provider would not serve this request"),
    "rate_limited": gettext_noop("the provider is rate limiting"),
    "no_credit": gettext_noop("the account with the provider is out of credit"),
    "bad_credentials": gettext_noop("the provider refused its key"),
    "not_found": gettext_noop("the provider knows no such model or address"),
    "server_error": gettext_noop("the provider failed"),
    "bad_output": gettext_noop("the model wrote an answer that its provider could not use"),
    "unreachable": gettext_noop("the provider could not be reached"),
    "timeout": gettext_noop("the provider took too long"),
    "broken": gettext_noop("the provider's answer broke off or could not be read"),
    "runaway": gettext_noop("the provider wrote twice the output that was held for it, so its stream was cut"),
    "not_configured": gettext_noop("the provider is not set up for the gateway"),
}
# Gemini can name a delay of seconds for a quota that returns only the next day.
DAILY_QUOTA_SECONDS = 900
_LONGEST_MESSAGE = 2000
_MASKED_KEY = re.compile(r"(?<![\w*-])[\w-]++\*{3,}+[\w-]++")


class Failure(Exception):
    """`error` is what the provider said, in OpenAI's shape, with the key taken out.

    `passing` means that the same request may well succeed a moment later. `cause` is said in place of the usual
    explanation, and is in the gateway's own words.
    """

    def __init__(
        self,
        kind: Kind,
        *,
        status: int | None = None,
        error: dict[str, str] | None = None,
        retry_after: float | None = None,
        passing: bool = False,
        cause: str = "",
    ) -> None:
        super().__init__(kind)
        self.kind, self.status, self.error, self.retry_after = kind, status, error or {}, retry_after
        self.passing, self.cause = passing, cause

    @property
    def summary(self) -> str:
        """Safe to store, unlike the provider's own words, which may quote the prompt."""
        return self.cause or EXPLANATIONS[self.kind] + (f" (HTTP {self.status})" if self.status else "")

    @property
    def said(self) -> str:
        return self.error.get("message", "")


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
    # Gemini may wrap its envelope in a list, vLLM and Bedrock have none, and FastAPI servers say `detail`.
    envelope = envelope[0] if isinstance(envelope, list) and envelope else envelope
    if not isinstance(envelope, dict):
        return {}
    error = envelope.get("error") or envelope.get("detail") or envelope
    return error if isinstance(error, dict) else {"message": error}


def _details(error: dict[str, Any]) -> list[dict[str, Any]]:
    """Google gives a list of them, and Anthropic one."""
    details = error.get("details")
    return [each for each in (details if isinstance(details, list) else [details]) if isinstance(each, dict)]


def _labels(error: dict[str, Any], headers: Mapping[str, str]) -> list[str]:
    """The names that an error gives itself, the most exact first."""
    named = [each.get(name) for each in _details(error) for name in ("reason", "error_code")]
    named += [error.get("code"), error.get("type"), error.get("status")]
    named.append(headers.get("x-amzn-errortype", "").partition(":")[0])
    return [each.lower() for each in named if isinstance(each, str)]


def _text(value: Any) -> str:
    try:
        return value if isinstance(value, str) else join(value).decode()
    except (RecursionError, UnicodeError):
        return ""


def _message(error: dict[str, Any]) -> str:
    message = _text(error.get("message") or error.get("Message") or "")
    # OpenRouter says only "Provider returned error", and keeps that provider's words apart.
    metadata = error.get("metadata")
    return f"{message}: {_text(metadata['raw'])}" if isinstance(metadata, dict) and metadata.get("raw") else message


def _delay_in(error: dict[str, Any]) -> float | None:
    """Gemini sends no Retry-After header."""
    details = _details(error)
    if any("PerDay" in _text(each.get("violations")) for each in details):
        return DAILY_QUOTA_SECONDS
    for each in details:
        with suppress(ValueError):
            if 0 <= (seconds := float(_text(each.get("retryDelay")).removesuffix("s"))) < math.inf:
                return seconds
    return None


def _status_meant(error: dict[str, Any], labels: list[str]) -> int:
    """An error inside a 200 has its real status as its code, or only a label."""
    if type(code := error.get("code")) is int and 400 <= code < 600:
        return code
    return next((STATUSES[label] for label in labels if label in STATUSES), 500)


def _kind(status: int, labels: list[str], message: str) -> Kind:
    for sign in SIGNS:
        if message.startswith(sign.openings) or any(label in sign.labels for label in labels):
            return sign.kind
    if status in (401, 402, 429):
        return "bad_credentials" if status == 401 else "no_credit" if status == 402 else "rate_limited"
    if status == 413:
        return "refused" if "rate_limit_exceeded" in labels else "context_overflow"
    words = " ".join((*labels, message))
    if any(fragment in words for fragment in OVERFLOWS):
        return "context_overflow"
    if status == 403:
        return "refused"
    if status in (404, 405) or status < 400:
        return "not_found"
    return "bad_request" if status < 500 and status not in SERVER_STATUSES else "server_error"


def _redacted(text: str, secret: str) -> str:
    whole_gone = text.replace(secret, REDACTED) if secret else text
    return _MASKED_KEY.sub(REDACTED, whole_gone[:_LONGEST_MESSAGE]).encode(errors="replace").decode()


def judge(status: int, error: dict[str, Any], headers: Mapping[str, str], secret: str) -> Failure:
    """What a provider's error object means. `status` is that of the HTTP answer, which may be 200."""
    labels, message = _labels(error, headers), _message(error)
    meant = status if status >= 300 else _status_meant(error, labels)
    kind = _kind(meant, labels, message[:_LONGEST_MESSAGE].lower())
    # A complaint about a key often quotes a part of it, which no search for the whole would find.
    said = {} if kind == "bad_credentials" else error | {"message": message or None}
    delay = retry_after(headers)
    return Failure(
        kind,
        status=status if status >= 300 else None,
        error={
            name: _redacted(_text(value), secret)
            for name in ("message", "type", "param", "code")
            if (value := said.get(name)) is not None
        },
        retry_after=_delay_in(error) if delay is None else delay,
        passing=kind == "server_error" and meant in OVERLOADED,
    )


def classify(status: int, body: bytes, headers: Mapping[str, str], secret: str) -> Failure:
    return judge(status, _error_in(body), headers, secret)
