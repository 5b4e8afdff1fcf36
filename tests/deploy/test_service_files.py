"""The systemd units and the Helm chart, checked by those tools' own validators and against the product."""

import re
import shlex
import sys

import pytest
import yaml
from django.core.management import get_commands, load_command_class

from routingplane import __version__
from tests.deploy.tools import run
from tests.support.templates import CHECKOUT

UNITS, CHART = CHECKOUT / "deploy/systemd", CHECKOUT / "deploy/helm/routingplane"
REQUIRED = ["--set", "image.repository=routingplane", "--set", "existingSecret=routingplane"]
EVERYTHING = """
image: {tag: custom, pullSecrets: [{name: registry}]}
env: {ROUTINGPLANE_HTTPS: false, ROUTINGPLANE_GATEWAY_HOLD_TOKENS: 1000000, EMAIL_FROM: 'A "B" <c@example.com>'}
serviceAccountName: models
web: {workers: 4, drainSeconds: 1500, deregisterSeconds: 20}
ingress: {host: routing.example.com, className: nginx, tlsSecret: tls, annotations: {a: b}}
podAnnotations: {a: b}
nodeSelector: {pool: general}
tolerations: [{key: spot, operator: Exists}]
"""
# What a process needs after its drain, to book the calls that it had to end.
BOOKING_SECONDS = 15


def parse(command, *arguments):
    """Raises if routingplane would not take this command line."""
    return load_command_class(get_commands()[command], command).create_parser("", command).parse_args(arguments)


def render(*options):
    return run("helm", "template", "plane", CHART, *REQUIRED, *options).stdout


def pods(manifests):
    specs = [each["spec"]["template"]["spec"] for each in yaml.safe_load_all(manifests) if "template" in each["spec"]]
    return {spec["containers"][0]["name"]: spec for spec in specs}


def variables(pod):
    return {each["name"]: each.get("value") for each in pod["containers"][0]["env"]}


@pytest.fixture
def everything(tmp_path):
    (path := tmp_path / "values.yaml").write_text(EVERYTHING)
    return "--values", path


def test_systemd_finds_nothing_wrong_with_the_units(tmp_path):
    for unit in UNITS.iterdir():
        copy = tmp_path / unit.name.replace("@", "@8000")
        copy.write_text(unit.read_text().replace("/opt/routingplane", sys.prefix))
    # It only warns of a misspelt key, unless it is told to judge each unit strictly.
    run("systemd-analyze", "verify", "--recursive-errors=no", *tmp_path.iterdir())

    copy.write_text(copy.read_text().replace("PrivateTmp", "PrivateTemp"))
    assert run("systemd-analyze", "verify", "--recursive-errors=no", copy, check=False).returncode


@pytest.mark.parametrize("unit", sorted(UNITS.iterdir()), ids=lambda unit: unit.name)
def test_a_unit_runs_a_real_command(unit):
    (line,) = re.findall(r"^ExecStart=\S+ (.*)$", unit.read_text(), re.MULTILINE)
    assert parse(*shlex.split(re.sub(r"%i|\$\{\w+}", "1", line)))


@pytest.mark.parametrize(
    ("file", "limit"),
    [("systemd/routingplane-web@.service", "TimeoutStopSec="), ("compose.yaml", "stop_grace_period: ")],
)
def test_a_web_process_is_not_killed_before_its_drain_ends(file, limit, settings):
    text = (CHECKOUT / "deploy" / file).read_text()
    drain = int(re.search(r"DRAIN_SECONDS(?:=|:-)(\d+)", text)[1])
    assert drain > settings.GATEWAY_ANSWER_SECONDS
    assert int(re.search(rf"{limit}(\d+)", text)[1]) >= drain + BOOKING_SECONDS


def test_the_chart_passes_lint_and_the_schemas_of_kubernetes(everything, tmp_path):
    for options in ((), everything):
        run("helm", "lint", "--strict", CHART, *REQUIRED, *options)
    (manifests := tmp_path / "manifests.yaml").write_text(render() + render(*everything))
    # This package carries the schemas, so it needs no cluster.
    validate = ("tool", "run", "--python", sys.executable, "kubernetes-validate==1.37.0", "--strict", manifests)
    assert "ingress/plane-routingplane" in run("uv", *validate).stdout


def test_the_chart_migrates_first_and_lets_streams_finish(settings):
    manifests = render()
    (job,) = (each for each in yaml.safe_load_all(manifests) if each["kind"] == "Job")
    assert job["metadata"]["annotations"]["helm.sh/hook"] == "pre-install,pre-upgrade"
    assert set(found := pods(manifests)) == {"web", "worker", "migrate"}
    for pod in found.values():
        assert parse(*pod["containers"][0]["args"])
        assert pod["containers"][0]["image"] == f"routingplane:{__version__}"
    assert int(variables(found["web"])["ROUTINGPLANE_DRAIN_SECONDS"]) > settings.GATEWAY_ANSWER_SECONDS


def test_values_reach_the_pods_as_they_were_written(everything):
    web = pods(render(*everything))["web"]
    assert web["terminationGracePeriodSeconds"] == 20 + 1500 + BOOKING_SECONDS
    assert (web["serviceAccountName"], web["imagePullSecrets"]) == ("models", [{"name": "registry"}])
    assert {
        "ALLOWED_HOSTS": "routing.example.com",
        "EMAIL_FROM": 'A "B" <c@example.com>',
        "ROUTINGPLANE_DRAIN_SECONDS": "1500",
        "ROUTINGPLANE_GATEWAY_HOLD_TOKENS": "1000000",
        "ROUTINGPLANE_HTTPS": "false",
    }.items() <= variables(web).items()


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("existingSecret=", "existingSecret"),
        ("image.repository=", "image.repository"),
        ("web.drainSeconds=1501", "drainSeconds"),
        ("web.replica=3", "replica"),
        ("env.ROUTINGPLANE_DRAIN_SECONDS=900", "web.drainSeconds"),
    ],
)
def test_a_wrong_value_is_refused_by_name(value, named):
    done = run("helm", "template", "plane", CHART, *REQUIRED, "--set", value, check=False)
    assert done.returncode
    assert named in done.stderr
