from tests.billing.webhooks.receiver import receiver  # noqa: F401
