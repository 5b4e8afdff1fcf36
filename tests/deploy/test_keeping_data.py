"""Backup, restore and the move to PostgreSQL, by the steps of docs/deploying.md."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.support import programs
from tests.support.deployment import Deployment, Web
from tests.support.processes import eventually
from tests.support.servers import Postgres

POLICY = {
    "providers": [{"id": "lab"}],
    "items": [{"id": "only", "provider": "lab", "name": "Ünique\ttab \\N", "price": {"input": 1, "output": 1}}],
    "trial": {"count": 3},
}
DOLLAR = {"project": "shop", "user_id": "ann", "input_tokens": 1_000_000, "max_output_tokens": 0}
BUDGET = "/v1/projects/shop/budgets/main"


def do_business(deployment):
    """Leaves one decision settled, one holding money and one paused. Together they use up a trial."""
    api = deployment.api
    deployment.publish(POLICY)
    api.put("/v1/projects/shop", {})
    api.put(BUDGET, {"cap_usd": "2"})
    assert api.put("/v1/projects/shop/budgets/keys", {"cap_usd": "9", "per_key": True}).status == 200
    grant = {"credits": "5", "reference": "a", "expires_at": "2099-01-01T00:00:00Z"}
    assert api.post("/v1/projects/shop/wallets/ann/grants", grant).status == 200
    settled, running, paused = (api.route(**DOLLAR, action_result_id=f"job-{n}")["id"] for n in range(3))
    assert (
        api.post(f"/v1/decisions/{settled}/usage", {"usage": {"input_tokens": 250_000, "output_tokens": 0}}).status
        == 200
    )
    paths = ["/v1/policy", BUDGET, *(f"/v1/decisions/{each}" for each in (settled, running, paused))]
    paths += ["/v1/projects/shop/wallets/ann", "/v1/projects/shop/budgets/keys", "/v1/spend?group_by=key"]
    return SimpleNamespace(running=running, paused=paused, pages={path: api.get(path).json for path in paths})


def check_business_goes_on(api, before):
    assert {path: api.get(path).json for path in before.pages} == before.pages
    assert api.route(**DOLLAR, action_result_id="job-1")["id"] == before.running
    assert api.route(user_id="ann")["in_trial"] is False
    assert api.post(f"/v1/decisions/{before.running}/cancel").status == 200
    eventually(lambda: api.get(f"/v1/decisions/{before.paused}")["status"] == "run")
    assert (api.get(BUDGET)["spent_usd"], api.get(BUDGET)["held_usd"]) == ("0.25", "1")
    assert api.put("/v1/policy", {"format": 1, **POLICY, "trial": {"count": 9}}).status == 200


def test_an_embedded_backup_taken_while_serving_restores_everything():
    with Deployment(direct=True) as deployment:
        before, backup = do_business(deployment), deployment.directory / "backup"
        backup.mkdir()
        deployment.sql(f"VACUUM INTO '{backup}/routingplane.sqlite3'")
        shutil.copy(deployment.home / "secret", backup)

        deployment.webs[0].kill()
        shutil.rmtree(deployment.home)
        backup.rename(deployment.home)
        deployment.webs[0].start()

        check_business_goes_on(deployment.api, before)
        assert deployment.sql("PRAGMA journal_mode") == [("wal",)]
        deployment.run("ledger", "verify")


@pytest.mark.services
def test_a_dump_taken_while_serving_restores_everything_on_new_servers():
    with Deployment(services=True, direct=True) as deployment:
        before, dump, tools = do_business(deployment), deployment.directory / "backup.dump", programs.postgres_bin()
        postgres = deployment.postgres
        subprocess.run([tools / "pg_dump", "--format=custom", f"--file={dump}", postgres.url], check=True)

        for part in (*deployment.webs, deployment.worker, deployment.redis, postgres):
            part.stop()
        shutil.rmtree(postgres.data)
        postgres.start()
        restore = [tools / "pg_restore", "--no-owner", "--single-transaction", f"--dbname={postgres.url}", dump]
        subprocess.run(restore, check=True)
        for part in (deployment.redis, deployment.worker, *deployment.webs):
            part.start()

        check_business_goes_on(deployment.api, before)
        deployment.run("ledger", "verify")
        with pytest.raises(Exception, match="append-only"):
            deployment.sql("DELETE FROM billing_entry")


@pytest.mark.services
def test_one_command_moves_an_embedded_installation_to_postgresql():
    with Deployment(direct=True) as old, Postgres(old.directory) as postgres:
        before, login = do_business(old), old.create_user("operator")
        target = {"DATABASE_URL": postgres.url}
        assert "Stop `routingplane serve`" in old.run("move_to_postgres", env=target, check=False).stderr
        old.webs[0].stop()
        assert "Set DATABASE_URL" in old.run("move_to_postgres", check=False).stderr

        postgres.sql("CREATE DATABASE western ENCODING LATIN1 TEMPLATE template0")
        western = {"DATABASE_URL": postgres.url.removesuffix("postgres") + "western"}
        assert "encoding is LATIN1" in old.run("move_to_postgres", env=western, check=False).stderr

        assert "Copied" in old.run("move_to_postgres", env=target).stdout

        assert "already in use" in old.run("move_to_postgres", env=target, check=False).stderr
        old.env |= target
        may = f"user = User.objects.get(username={login.name!r}); print(user.check_password({login.password!r}), "
        assert (
            old.python(may + "user.has_perm('rules.change_rule'), user.has_perm('auth.add_user'))") == "True True False"
        )
        with Web("moved", old.directory, old.env) as web:
            check_business_goes_on(old.client(old.key, web=web), before)
        old.run("ledger", "verify")
