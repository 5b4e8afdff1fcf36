"""`rediss://` connections check the server's certificate: the web processes' and Celery's alike."""

import socket
import subprocess
import sys

import pytest

from tests.support import programs
from tests.support.certificates import certify
from tests.support.deployment import clean_environment
from tests.support.processes import Process, free_port

pytestmark = pytest.mark.services
TRY_BOTH = """
import django
django.setup()
from django_redis import get_redis_connection
from routingplane.celery import app

for connect in (lambda: app.connection().ensure_connection(max_retries=0), get_redis_connection("shared").ping):
    try:
        connect()
        print("connected")
    except Exception as error:
        print("distrusted" if "CERTIFICATE_VERIFY_FAILED" in str(error) else repr(error))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("redis"), free_port()
    certify(directory)
    command = [programs.redis_server(), "--bind", "127.0.0.1", "--port", 0, "--tls-port", port, "--save", ""]
    command += ["--tls-cert-file", "certificate.pem", "--tls-key-file", "key.pem", "--tls-auth-clients", "no"]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with Process("redis", command, directory, ready=listens):
        yield directory, port


@pytest.mark.parametrize(
    ("url", "outcome"),
    [
        ("rediss://127.0.0.1:{port}", "distrusted"),
        ("rediss://localhost:{port}?ssl_ca_certs={directory}/certificate.pem", "distrusted"),
        ("rediss://127.0.0.1:{port}?ssl_ca_certs={directory}/certificate.pem", "connected"),
    ],
    ids=["unknown issuer", "another name", "trusted"],
)
def test_only_a_trusted_certificate_for_the_right_name_is_accepted(server, url, outcome):
    directory, port = server
    environment = clean_environment(
        REDIS_URL=url.format(port=port, directory=directory),
        ROUTINGPLANE_HOME=str(directory),
        DJANGO_SETTINGS_MODULE="routingplane.settings",
    )
    printed = subprocess.check_output([sys.executable, "-c", TRY_BOTH], env=environment, text=True)
    assert printed.splitlines() == [outcome, outcome]
