"""Requests made up from the OpenAPI schema, valid and not, with a fixed seed. FUZZ_EXAMPLES makes it search longer."""

import os
import re

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.bad_input.urls import api_routes

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
SEEDED = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "10")),
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def held_to(address, node):
    """The server calls the addresses that it is given, so every made-up one is replaced by a local one."""
    if isinstance(node, list):
        return [held_to(address, each) for each in node]
    if not isinstance(node, dict):
        return node
    return {
        key: address if key.endswith("_url") and isinstance(value, str) else held_to(address, value)
        for key, value in node.items()
    }


def real_id(path, api):
    if path.startswith("/v1/decisions"):
        return api.route(project="team", input_tokens=10)["id"]
    if path.startswith("/v1/keys"):
        return api.post("/v1/keys", {"name": "fuzzed"})["id"]
    return "cheap" if path.startswith("/v1/models") else "team"


def aim_at_real_things(case, api):
    """Made-up names nearly all end at a 400 or 404, which leaves the rest of an endpoint untried."""
    if "id" in (case.path_parameters or ()):
        case.path_parameters["id"] = real_id(case.path, api)
    if isinstance(case.body, dict):
        for body in (case.body, case.body.get("routing")):
            for name, value in {"project": "team", "model": "auto", "available": None, "item": None}.items():
                if isinstance(body, dict) and name in body:
                    body[name] = value


def test_the_schema_is_valid_and_describes_every_route(embedded):
    document = embedded.api.get("/v1/schema").json
    schemathesis.openapi.from_dict(document).validate()
    described = {f"{method.upper()} {path}" for path, methods in document["paths"].items() for method in methods}
    served = {re.sub(r"<\w+:(\w+)>", r"{\1}", each) for each in api_routes()}
    assert served - described == {"GET /metrics", "GET /v1/docs", "GET /v1/schema", "GET /v1/ping", "POST /v1/ping"}
    assert described <= served


@pytest.mark.parametrize("mode", GenerationMode)
def test_no_request_gets_a_server_error_or_an_answer_that_the_schema_does_not_describe(
    embedded, policy, provider, mode
):
    api, statuses, faults = embedded.api, set(), []
    schema = schemathesis.openapi.from_dict(api.get("/v1/schema").json)
    # A spoilt key would end the request at a 401.
    schema.config.generation.update(with_security_parameters=False)
    operations = [each.ok() for each in schema.get_all_operations()]
    assert {"/v1/route", "/v1/chat/completions", "/v1/policy"} <= {each.path for each in operations}

    def send(case, real):
        if real:
            aim_at_real_things(case, api)
        case.body = held_to(provider.url, case.body)
        headers = {"Authorization": f"Bearer {embedded.key}"}
        response = case.call(base_url=embedded.url, session=session, headers=headers, allow_redirects=False)
        statuses.add(response.status_code)
        case.validate_response(response, checks=CHECKS)

    with requests.Session() as session:
        session.trust_env = False
        for operation in operations:
            # Any text is a valid id, so an endpoint that takes nothing else has no invalid request.
            if mode is GenerationMode.NEGATIVE and not (list(operation.body) or list(operation.query)):
                continue
            embedded.publish(policy)
            api.put("/v1/projects/team", {})
            api.put("/v1/projects/team/budgets/all", {"cap_usd": 1000})
            try:
                SEEDED(given(case=operation.as_strategy(generation_mode=mode), real=st.booleans())(send))()
            except BaseExceptionGroup as failures:
                faults.append(f"{operation.label}: {failures.message}")

    assert not faults, "\n\n".join(faults)
    assert statuses & {400, 401, 404} == {400, 404}
    assert 200 in statuses or mode is GenerationMode.NEGATIVE
    assert "Traceback" not in embedded.logs
