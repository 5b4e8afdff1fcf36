from tests.trials.judge.scenery import judge, models  # noqa: F401 - fixtures
