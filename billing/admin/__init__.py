from billing.admin import budgets, cap_changes, deliveries, ledger, projects, wallets

# Each module registers its pages.
__all__ = ["budgets", "cap_changes", "deliveries", "ledger", "projects", "wallets"]
