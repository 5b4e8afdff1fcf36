import json
import time
from email.utils import formatdate

import pytest

from routingplane.gateway.providers.failures import classify, retry_after


def error(message="", **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, error("Unknown parameter"), "bad_request"),
        (422, {"detail": [{"msg": "field required"}]}, "bad_request"),
        (400, error(code="context_length_exceeded"), "context_overflow"),
        (400, error("prompt is too long: 9 tokens > 8"), "context_overflow"),
        (
            400,
            {"object": "error", "message": "This model's maximum context length is 8", "code": 400},
            "context_overflow",
        ),
        (400, error(type="exceed_context_size_error"), "context_overflow"),
        (400, [error("The input exceeds the maximum number of tokens allowed")], "context_overflow"),
        (429, error(code="rate_limit_exceeded"), "rate_limited"),
        (429, error("Request too large for this model on tokens per min"), "refused"),
        (429, error(type="insufficient_quota"), "no_credit"),
        (429, error(code="project_spend_limit_exceeded"), "no_credit"),
        (429, error(details={"error_code": "enforced_spend_limit_reached"}), "no_credit"),
        (400, error("Your credit balance is too low to access the API."), "no_credit"),
        (400, error("Invalid value: 'your credit balance is too low insufficient_quota'"), "bad_request"),
        (402, error(code=402), "no_credit"),
        (401, error(), "bad_credentials"),
        (403, error("flagged"), "refused"),
        (404, "no such page", "not_found"),
        (307, None, "not_found"),
        (529, error(type="overloaded_error"), "server_error"),
        (200, error(code=429), "rate_limited"),
        (200, error(code=400), "bad_request"),
        (200, {"error": "it broke"}, "server_error"),
        (200, error(type="rate_limit_error"), "rate_limited"),
        (
            400,
            {"code": "Client specified an invalid argument", "error": "Incorrect API key provided"},
            "bad_credentials",
        ),
        (400, error(status="INVALID_ARGUMENT", details=[{"reason": "API_KEY_INVALID"}]), "bad_credentials"),
        (403, {"Message": "The security token included in the request is invalid."}, "bad_credentials"),
        (498, error(code="capacity_exceeded"), "server_error"),
        (413, error(code="rate_limit_exceeded"), "refused"),
        (400, error(code="tool_use_failed"), "bad_output"),
        (400, error(code="model_not_found"), "not_found"),
        (400, {"message": "The provided model identifier is invalid."}, "not_found"),
        (400, {"message": "Too many tokens, please wait before trying again."}, "rate_limited"),
        (400, {"message": "Input is too long for requested model."}, "context_overflow"),
        (424, {"message": "The model failed."}, "server_error"),
        (422, {"object": "error", "message": {"detail": [{"type": "extra_forbidden"}]}}, "bad_request"),
        (400, error("Provider returned error", metadata={"raw": "prompt is too long"}), "context_overflow"),
        (500, error(["odd"], code={}, details=7, metadata=[]), "server_error"),
    ],
)
def test_an_error_is_told_by_its_status_and_its_words(status, body, kind):
    assert classify(status, json.dumps(body).encode(), {}, "").kind == kind


def test_an_echoed_key_is_taken_out_however_it_was_escaped():
    failure = classify(400, rb'{"error": {"message": "bad \u0073k\/123", "param": "sk/123"}}', {}, "sk/123")
    assert failure.error == {"message": "bad [redacted]", "param": "[redacted]"}


def test_nothing_of_a_complaint_about_the_key_is_kept():
    assert classify(401, json.dumps(error("Incorrect key: sk-ab**yz")).encode(), {}, "sk-abcdxyz").error == {}


def test_geminis_delay_is_read_from_the_body_unless_the_quota_is_a_daily_one():
    def delay(*details):
        return classify(
            429, json.dumps(error(details=[*details, {"retryDelay": "45.8s"}])).encode(), {}, ""
        ).retry_after

    assert (delay(), delay({"violations": [{"quotaId": "RequestsPerDay"}]})) == (45.8, 900)


def test_retry_after_is_read_in_each_of_its_forms():
    assert retry_after({"retry-after": "1.5"}) == 1.5
    assert retry_after({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert 95 < retry_after({"retry-after": formatdate(time.time() + 100, usegmt=True)}) <= 100
    assert retry_after({"retry-after": "soon"}) is None
    assert retry_after({"retry-after": "1e999"}) is None
