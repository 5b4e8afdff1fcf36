"""What the catalog tells the apps above it."""

from django.dispatch import Signal

# Sent with `item` (its id), `reason` and `until`, in the transaction that starts a cool-down for all projects.
# The further cool-downs of an item that goes on failing send nothing.
item_cooled = Signal()
