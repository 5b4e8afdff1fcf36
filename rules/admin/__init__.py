"""The admin of the policy's tables. Importing a module registers its pages."""

from rules.admin import catalog, choices, preferences, rules

__all__ = ["catalog", "choices", "preferences", "rules"]
