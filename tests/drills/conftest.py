from tests.deploy.conftest import halfway  # noqa: F401
