"""The admin of API keys, and of the people who sign in. Importing a module registers its pages."""

from routingplane.access.admin import api_keys, people

__all__ = ["api_keys", "people"]
