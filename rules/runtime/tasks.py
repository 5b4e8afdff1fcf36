from rules.runtime.jobs import job
from rules.runtime.watch import touch_all


@job(every=180, slow=True)
def reload_everything() -> None:
    """Keys, projects and preferences that were changed by plain SQL reach the web processes too."""
    touch_all()
