"""The admin of the policy's tables. Importing a module registers its pages."""

from rules.admin import choices, items, preferences, providers, rules

__all__ = ["choices", "items", "preferences", "providers", "rules"]
