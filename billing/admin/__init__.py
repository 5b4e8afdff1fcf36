from billing.admin import (
    budgets,  # noqa: F401 - each registers its pages
    ledger,  # noqa: F401 - each registers its pages
    projects,  # noqa: F401 - each registers its pages
)
