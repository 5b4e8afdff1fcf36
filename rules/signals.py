from django.dispatch import Signal

# Sent with `author` and `digest`, in the transaction of the first edit of a draft in review mode.
draft_waiting = Signal()
# Sent with `version`, and the documents `before` and `after`, in the transaction that publishes it.
version_published = Signal()
# Sent with `event`, `key` and `text`, in the transaction in which a rollout starts, takes a step or ends.
rollout_moved = Signal()
