"""Each cloud's own library, with static test credentials, against token servers on loopback."""

import asyncio
import hmac
import json
import os
import socket
import ssl
import sys
import threading
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address
from urllib.parse import parse_qs

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from routingplane.gateway import probing
from routingplane.gateway.providers import credentials, transport
from routingplane.gateway.providers.failures import Failure
from routingplane.gateway.upstream import upstream_of
from rules.engine.document import Item, Provider
from tests.routingplane.gateway.speakers import speaks

VERTEX = "/projects/acme/locations/global"


@pytest.fixture(autouse=True)
def no_real_cloud(monkeypatch, tmp_path, provider):
    """No credential of this machine's is found, no metadata server is asked, and no other host is looked up."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "CLOUDSDK_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "WorkloadIdentityCredential")
    look_up = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        assert host == "127.0.0.1"
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    credentials.credential_of.cache_clear()
    provider.reset()


@pytest.fixture(scope="module")
def private_key():
    return rsa.generate_private_key(65537, 2048)


def pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


class TokenHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.forms.append(parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"access_token": "test-token", "expires_in": 3600, "token_type": "Bearer"}')

    def log_message(self, *arguments):
        pass


@pytest.fixture
def tokens(private_key, tmp_path, monkeypatch):
    """An OAuth token server. Entra's library insists on TLS."""
    name, now = x509.Name.from_rfc4514_string("CN=tokens"), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, private_key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(private_key, hashes.SHA256())
    )
    (chain := tmp_path / "tls.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM) + pem(private_key))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(chain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain)
    with HTTPServer(("127.0.0.1", 0), TokenHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.forms, server.url = [], f"https://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def call(base_url, model, **terms):
    async def probe():
        async with transport.open_pool() as pool:
            await probing.probe(pool, upstream)

    upstream = upstream_of(
        Item("item", "cloud", model=model), Provider("cloud", base_url=base_url, **terms), "chat", None
    )
    asyncio.run(probe())


def test_bedrock_is_signed_with_the_colon_of_a_model_id_encoded_twice(provider, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
    provider.script("nova-v1%3A0", speaks("converse", "OK"))
    call(provider.url, "nova-v1:0", protocol="converse", auth="aws", region="eu-west-1")

    (sent,) = provider.received
    moment, names = sent.headers["X-Amz-Date"], "content-type;host;x-amz-date"
    headers = "".join(f"{name}:{sent.headers[name]}\n" for name in names.split(";"))
    canonical = f"POST\n/v1/model/nova-v1%253A0/converse\n\n{headers}\n{names}\n{sha256(sent.raw).hexdigest()}"
    scope, key = f"{moment[:8]}/eu-west-1/bedrock/aws4_request", b"AWS4test-secret"
    for step in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{moment}\n{scope}\n{sha256(canonical.encode()).hexdigest()}"):
        key = hmac.digest(key, step.encode(), "sha256")
    expected = f"AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    assert (sent.path, sent.headers["Authorization"]) == ("/v1/model/nova-v1%3A0/converse", expected)


def test_one_token_of_a_service_account_serves_gemini_and_claude_on_vertex(
    provider, tokens, private_key, tmp_path, monkeypatch
):
    account = {"type": "service_account", "project_id": "acme", "client_email": "router@acme.test"}
    account |= {"private_key": pem(private_key).decode(), "token_uri": tokens.url}
    (file := tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    for protocol, model in (("gemini", "gemini-2.5-flash"), ("messages", "claude-sonnet-4-5")):
        provider.script(model, speaks(protocol, "OK"))
        call(provider.url + VERTEX, model, protocol=protocol, auth="google")

    assert [(each.path, each.headers["Authorization"]) for each in provider.received] == [
        (f"/v1{VERTEX}/publishers/google/models/gemini-2.5-flash:generateContent", "Bearer test-token"),
        (f"/v1{VERTEX}/publishers/anthropic/models/claude-sonnet-4-5:rawPredict", "Bearer test-token"),
    ]
    assert {"anthropic_version", "model"} & set(provider.received[1].body) == {"anthropic_version"}
    assert len(tokens.forms) == 1


def test_azure_gets_an_entra_token(provider, tokens, tmp_path, monkeypatch):
    (file := tmp_path / "assertion").write_text("test-assertion")
    identity = {"TENANT_ID": "acme", "CLIENT_ID": "router", "FEDERATED_TOKEN_FILE": file, "AUTHORITY_HOST": tokens.url}
    for name, value in identity.items():
        monkeypatch.setenv(f"AZURE_{name}", str(value))
    call(f"{provider.url}?api-version=1", "gpt", auth="azure")
    (sent,) = provider.received
    assert (sent.headers["Authorization"], "api-key" in sent.headers) == ("Bearer test-token", False)
    assert tokens.forms[0]["scope"] == ["https://cognitiveservices.azure.com/.default"]


def test_missing_credentials_and_a_missing_extra_are_named(provider, monkeypatch):
    with pytest.raises(Failure) as failure:
        call(provider.url, "nova", protocol="converse", auth="aws", region="eu-west-1")
    assert failure.value.summary == "this server has no working aws credentials (NoCredentialsError)"
    monkeypatch.setitem(sys.modules, "azure.identity", None)
    with pytest.raises(Failure) as failure:
        call(provider.url, "gpt", auth="azure")
    assert ("routingplane[azure]" in failure.value.summary, provider.received) == (True, [])


def test_a_call_does_not_wait_while_a_credential_that_is_still_good_is_renewed(monkeypatch):
    gate, values = threading.Event(), iter(("first", "second"))

    def fetch():
        if (value := next(values)) == "second":
            gate.wait(20)
        return value

    async def use():
        credential = credentials.CloudCredential("test", lambda: fetch)
        seen = [await credential.get(), await credential.get()]
        gate.set()
        monkeypatch.setattr(credentials, "USABLE_SECONDS", -1)
        monkeypatch.setattr(credentials, "RETRY_SECONDS", 60)
        return [*seen, await credential.get()]

    monkeypatch.setattr(credentials, "RENEW_SECONDS", -1)
    monkeypatch.setattr(credentials, "RETRY_SECONDS", -1)
    assert asyncio.run(use()) == ["first", "first", "second"]
