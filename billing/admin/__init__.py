from billing.admin import books, budgets, projects  # noqa: F401 - each registers its pages
