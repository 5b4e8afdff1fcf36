import re
import sqlite3
from contextlib import closing

from tests.support.client import Client, answers
from tests.support.deployment import COMMAND, clean_environment
from tests.support.processes import Process, free_port


def test_the_demo_has_traffic_paused_work_and_a_key_that_works(tmp_path):
    port = free_port()
    env = clean_environment(DATABASE_URL="postgres://127.0.0.1:1/never-touched")
    demo = Process("demo", [COMMAND, "demo", "--port", port], tmp_path, env=env, ready=lambda: answers(port, "/readyz"))
    try:
        demo.start()
        api = Client([port], re.search(r"API key: +(\S+)", demo.log)[1])
        assert api.route(model="auto", user_id="newcomer")["rule"]["id"] == "welcome"
        assert len(api.get("/v1/decisions?status=paused&project=research")["data"]) == 3
        assert api.get("/v1/decisions?status=settled&limit=1000")["has_more"]
        assert [each["status"] for each in api.get("/v1/rollouts")["data"]] == ["rolled_back", "promoted"]
        with closing(sqlite3.connect(next(tmp_path.rglob("*.sqlite3")))) as database:
            fallen = "SELECT DISTINCT policy_version FROM audit_result WHERE strategy LIKE 'fallback%'"
            assert database.execute(fallen).fetchall() == [(5,)]
    finally:
        demo.kill()
    assert not (tmp_path / ".routingplane").exists()
