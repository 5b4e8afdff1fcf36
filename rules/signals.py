from django.dispatch import Signal

# Sent with `author` and `digest`, in the transaction of the first edit of a draft in review mode.
draft_waiting = Signal()
