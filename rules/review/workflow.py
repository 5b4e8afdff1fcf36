from rules.workflow import *  # noqa: F403
