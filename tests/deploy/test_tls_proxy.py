"""Production settings, behind nginx as deploy/nginx.conf has it."""

import http.client
import re
import socket
import ssl
from http.cookies import SimpleCookie
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.deploy.streams import start_stream
from tests.support import programs
from tests.support.certificates import certify
from tests.support.deployment import SECRET_KEY, Deployment
from tests.support.processes import Process, free_port

pytestmark = pytest.mark.proxy
EXAMPLE = Path(__file__).parents[2] / "deploy" / "nginx.conf"
SETTINGS = {"ROUTINGPLANE_HTTPS": "true", "ALLOWED_HOSTS": "127.0.0.1", "SECRET_KEY": SECRET_KEY}


class Nginx(Process):
    def __init__(self, directory, upstream_port):
        self.port = free_port()
        certify(directory)
        self.trust = ssl.create_default_context(cafile=directory / "certificate.pem")
        site = EXAMPLE.read_text().replace("/etc/ssl/routingplane", str(directory))
        site = site.replace(":8000", f":{upstream_port}").replace("listen 443", f"listen 127.0.0.1:{self.port}")
        spools = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        config = f"daemon off; pid nginx.pid; error_log stderr; events {{}} http {{ access_log off; {spools} {site} }}"
        (directory / "nginx.conf").write_text(config)
        command = [programs.nginx(), "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
        super().__init__("nginx", command, directory, ready=self._listens)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def connect(self):
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=20, context=self.trust)


@pytest.fixture(scope="module")
def secure():
    with Deployment(env=SETTINGS) as deployment, Nginx(deployment.directory, deployment.webs[0].port) as proxy:
        yield deployment, proxy


def sign_in(connection, name, password, **headers):
    connection.request("GET", "/admin/login/", headers=headers)
    form = connection.getresponse()
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form.read().decode())[1]
    headers |= {
        "Cookie": f"csrftoken={SimpleCookie(form.headers['Set-Cookie'])['csrftoken'].value}",
        "Origin": f"https://127.0.0.1:{connection.port}",
        "Content-Type": "application/x-www-form-urlencoded",
    }
    fields = {"username": name, "password": password, "csrfmiddlewaretoken": token}
    connection.request("POST", "/admin/login/", urlencode(fields), headers)
    response = connection.getresponse()
    response.read()
    return response


def test_the_deployment_check_is_clean(secure):
    deployment, _ = secure
    assert "no issues" in deployment.run("check", "--deploy", "--fail-level", "WARNING").stdout


def test_the_deployment_check_asks_nodes_to_share_a_secret(secure):
    deployment, _ = secure
    unshared = {"SECRET_KEY": "", "DATABASE_URL": f"sqlite:///{deployment.home}/routingplane.sqlite3"}
    assert "routingplane.W001" in deployment.run("check", "--deploy", env=unshared).stderr


def test_an_operator_signs_in_through_the_proxy_and_gets_a_secure_cookie(secure):
    deployment, proxy = secure
    response = sign_in(proxy.connect(), *deployment.create_user("operator"))
    assert (response.status, response.headers["Location"]) == (302, "/admin/")
    assert SimpleCookie("; ".join(response.headers.get_all("Set-Cookie")))["sessionid"]["secure"]
    assert "max-age=31536000" in response.headers["Strict-Transport-Security"]


def test_wrong_passwords_lock_out_the_address_that_sent_them_and_no_other(secure):
    deployment, _ = secure
    name, password = deployment.create_user("operator")

    def from_address(address, password):
        as_the_proxy_would = {"X-Forwarded-Proto": "https", "X-Forwarded-For": address}
        return sign_in(
            http.client.HTTPConnection("127.0.0.1", deployment.webs[0].port), name, password, **as_the_proxy_would
        )

    for _ in range(5):
        from_address("192.0.2.1", "a guess")
    assert from_address("192.0.2.1", password).status == 429
    assert from_address("192.0.2.2", password).status == 302


def test_plain_http_sends_people_to_https_but_still_answers_probes(secure):
    deployment, _ = secure
    assert deployment.client().get("/admin/").headers["Location"].startswith("https://")
    assert deployment.client().get("/readyz").status == 200


def test_a_stream_passes_through_the_proxy_as_it_comes(secure, halfway):
    deployment, proxy = secure
    deployment.publish(halfway.policy)
    stream = start_stream(proxy.connect(), deployment.key)
    halfway.go_on.set()
    assert b"last" in stream.read()
