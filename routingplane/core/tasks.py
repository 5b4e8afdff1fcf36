from routingplane.core.caches import touch_all
from routingplane.core.jobs import job


@job(every=180, slow=True, name="rules.runtime.tasks.reload_everything")
def reload_everything() -> None:
    """Keys, projects and preferences that were changed by plain SQL reach the web processes too."""
    touch_all()
