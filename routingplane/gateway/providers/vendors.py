"""What is peculiar to each vendor: how it wants a request written, and what its errors really mean.

A vendor is recognised by its host. Its errors are recognised anywhere, since a proxy or a reseller passes them on.
What is peculiar to a model, whoever hosts it, is in `protocols`.
"""

import re
from typing import Literal, NamedTuple

Kind = Literal[
    "bad_request",
    "context_overflow",
    "filtered",
    "refused",
    "rate_limited",
    "no_credit",
    "bad_credentials",
    "not_found",
    "server_error",
    "bad_output",
    "unreachable",
    "timeout",
    "broken",
    "runaway",
    "not_configured",
]
Cloud = Literal["vertex", "bedrock"]


class Vendor(NamedTuple):
    # A regular expression for the end of the host's name.
    hosts: str = ""
    # OpenAI's reasoning models refuse `max_tokens`. Ollama and others ignore the newer name, and would outrun a hold.
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    # Top-level fields that are an error here.
    refuses: frozenset[str] = frozenset()
    short_call_ids: bool = False
    needs_reasoning_content: bool = False
    # Its chat endpoint passes cache marks on to Claude.
    marks_for_claude: bool = False
    cloud: Cloud | None = None
    aws_service: str = "bedrock"
    # The `auth` whose token this host may be sent.
    takes_token: Literal["google", "azure"] | None = None


OTHER = Vendor()
VENDORS = {
    "OpenAI": Vendor(r"openai\.com", "max_completion_tokens"),
    "Azure": Vendor(
        r"(openai|cognitiveservices|services\.ai|inference\.ai|models\.ai)\.azure\.(com|us|cn)",
        "max_completion_tokens",
        takes_token="azure",
    ),
    "Vertex": Vendor(r"([\w-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com", cloud="vertex", takes_token="google"),
    "Gemini": Vendor(r"generativelanguage\.googleapis\.com", takes_token="google"),
    "Bedrock": Vendor(
        r"bedrock-runtime(-fips)?\.[\w.-]+\.(amazonaws\.com|api\.aws)", "max_completion_tokens", cloud="bedrock"
    ),
    "Bedrock Mantle": Vendor(r"bedrock-mantle\.[\w.-]+\.aws", "max_completion_tokens", aws_service="bedrock-mantle"),
    "AWS": Vendor(r"amazonaws\.com|api\.aws", "max_completion_tokens"),
    "Mistral": Vendor(r"mistral\.ai", refuses=frozenset(("stream_options", "user", "store")), short_call_ids=True),
    "DeepSeek": Vendor(r"deepseek\.com", needs_reasoning_content=True),
    "Moonshot": Vendor(r"moonshot\.(ai|cn)|kimi\.com", needs_reasoning_content=True),
    "OpenRouter": Vendor(r"openrouter\.ai", marks_for_claude=True),
}
# Words that would tell a caller who made a hidden model. The name of a header or a field is not one.
VENDOR_NAMES = re.compile(
    rf"(?i)(?<![\w-])({'|'.join(VENDORS)}|Anthropic|Claude|Google|Amazon|xAI|Grok|Groq|Kimi)(?![\w-])"
)


def vendor_of(host: str) -> Vendor:
    return next((each for each in VENDORS.values() if re.search(rf"(^|\.)({each.hosts})\.?$", host)), OTHER)


class Sign(NamedTuple):
    """How to recognise a kind of failure whatever its status. All text is in lower case.

    `labels` are whole values of the error's type, code, status or reason. `openings` start its message: the rest of a
    message may quote the request, and a caller must not be able to put an item out of service by what it writes.
    """

    kind: Kind
    labels: tuple[str, ...] = ()
    openings: tuple[str, ...] = ()


# The first that matches counts.
SIGNS = (
    Sign(
        "no_credit",
        labels=(
            # OpenAI
            "insufficient_quota",
            "credit_balance_exhausted",
            "billing_hard_limit_reached",
            "billing_not_active",
            "organization_usage_limit_exceeded",
            "organization_spend_limit_exceeded",
            "project_spend_limit_exceeded",
            "api_key_spend_limit_exceeded",
            # Anthropic
            "billing_error",
            "enforced_spend_limit_reached",
            # Google
            "billing_disabled",
            # Moonshot
            "exceeded_current_quota_error",
        ),
        openings=(
            # Anthropic, with a 400
            "your credit balance is too low",
            "credit balance is too low",
            "you have reached your specified",
            # DeepSeek and Z.ai
            "insufficient balance",
        ),
    ),
    Sign(
        "bad_credentials",
        labels=(
            "invalid_api_key",
            "authentication_error",
            # Google, with a 400
            "api_key_invalid",
            "unauthenticated",
            # Bedrock, with a 403
            "unrecognizedclientexception",
            "invalidsignatureexception",
            "incompletesignatureexception",
            "expiredtokenexception",
        ),
        openings=(
            # xAI, with a 400
            "incorrect api key",
            # Google, with a 400
            "api key not valid",
            "api key expired",
            "please pass a valid api key",
            # Bedrock, with a 403
            "authentication failed",
            "invalid api key",
            "the security token included in the request",
        ),
    ),
    Sign(
        "not_found",
        # OpenAI's Responses and Bedrock, with a 400
        labels=("model_not_found", "model_decommissioned", "invalid_model", "deploymentnotfound"),
        openings=("the provided model identifier is invalid", "invocation of model id"),
    ),
    Sign(
        "bad_output",
        labels=(
            # Groq, with a 400
            "tool_use_failed",
            "json_validate_failed",
            # Stop reasons of Anthropic, Gemini and Bedrock
            "schema_enforcement_failed",
            "malformed_function_call",
            "unexpected_tool_call",
            "missing_thought_signature",
            "malformed_tool_use",
            "malformed_model_output",
        ),
    ),
    Sign(
        "refused",
        # Google, with a 400: the account or its region may not use the model.
        labels=("failed_precondition",),
        # OpenAI with a 429, Groq with a 413: this one request is above the account's tokens a minute.
        openings=("request too large for",),
    ),
    # OpenAI's Responses, with a 404: the request names an item that is not in this account's storage.
    Sign("bad_request", openings=("item with id",)),
    # Azure, OpenAI and Moonshot, with a 400
    Sign("filtered", labels=("content_filter", "content_policy_violation")),
    # Bedrock, with a 400
    Sign("rate_limited", labels=("servicequotaexceededexception",), openings=("too many tokens",)),
)

# The status that a label stands for, where the error came inside a 200 and so has none of its own.
STATUSES = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "invalid_argument": 400,
    "validationexception": 400,
    "permission_error": 403,
    "accessdeniedexception": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
    "slow_down": 429,
    "resource_exhausted": 429,
    "throttlingexception": 429,
    "unavailable": 503,
    "serviceunavailableexception": 503,
    "server_is_overloaded": 503,
    "overloaded_error": 529,
}
# These look like the caller's fault and are not: a timeout, a clash, Bedrock's model error, Groq's full flex tier.
SERVER_STATUSES = frozenset((408, 409, 424, 498, 499))
OVERLOADED = frozenset((502, 503, 529))

# Found anywhere in the labels or the message: by writing one, a caller misleads only its own request.
OVERFLOWS = (
    # OpenAI, Azure, vLLM and OpenRouter
    "context_length_exceeded",
    "maximum context length",
    "input tokens exceed",
    "exceeds the context window",
    "max_tokens must be at least 1",
    # Anthropic
    "prompt is too long",
    "exceed context limit",
    # Gemini
    "exceeds the maximum number of tokens",
    # Bedrock
    "input is too long",
    "too many input tokens",
    # xAI
    "maximum prompt length is",
    # Mistral
    "too large for model with",
    # Groq
    "reduce the length of the messages",
    # Moonshot
    "exceeded model token limit",
    # SGLang
    "is longer than the model's context length",
    "exceeds the maximum allowed length",
    # llama.cpp
    "exceed_context_size",
    "exceeds the available context size",
    # Ollama
    "longer than the context length",
)
