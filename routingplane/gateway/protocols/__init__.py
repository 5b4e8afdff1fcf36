"""The protocols that callers and providers speak. Data and bytes go in and out: there is no I/O here.

A request for a provider of the caller's own protocol is forwarded, mostly undecoded. Any other is read into one neutral
form and written from it.
"""

from routingplane.gateway.protocols.embeddings import Embeddings
from routingplane.gateway.protocols.incoming import Incoming
from routingplane.gateway.protocols.marks import needs_cache_marks
from routingplane.gateway.protocols.neutral import Answer, BadAnswer, Format, Request, Tool, ToolCall, ToolChoice
from routingplane.gateway.protocols.quirks import Quirks, model_quirks
from routingplane.gateway.protocols.reply import Reply
from routingplane.gateway.protocols.signatures import refuses_signature
from routingplane.gateway.protocols.table import (
    choose_protocol,
    error_body,
    error_event,
    keep_alive,
    open_reply,
    read_request,
    write_request,
)
from routingplane.gateway.protocols.target import Outgoing, Target

__all__ = [
    "Answer",
    "BadAnswer",
    "Embeddings",
    "Format",
    "Incoming",
    "Outgoing",
    "Quirks",
    "Reply",
    "Request",
    "Target",
    "Tool",
    "ToolCall",
    "ToolChoice",
    "choose_protocol",
    "error_body",
    "error_event",
    "keep_alive",
    "model_quirks",
    "needs_cache_marks",
    "open_reply",
    "read_request",
    "refuses_signature",
    "write_request",
]
