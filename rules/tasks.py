from routingplane.core.jobs import job
from rules import publish, snapshot


@job(every=180, slow=True)
def refresh_policy() -> None:
    try:
        publish.publish_outside_changes()
    finally:
        snapshot.share()
