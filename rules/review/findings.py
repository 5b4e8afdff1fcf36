from rules.findings import *  # noqa: F403
