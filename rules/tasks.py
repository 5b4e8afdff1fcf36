from rules import publish, snapshot
from rules.runtime.jobs import job


@job(every=180, slow=True)
def refresh_policy() -> None:
    try:
        publish.publish_outside_changes()
    finally:
        snapshot.share()
