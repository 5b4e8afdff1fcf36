"""OpenAI's Responses."""

from routingplane.gateway.protocols.chat.errors import error_body
from routingplane.gateway.protocols.protocol import Door, Protocol
from routingplane.gateway.protocols.responses.errors import error_event
from routingplane.gateway.protocols.responses.forward import forward
from routingplane.gateway.protocols.responses.read_answer import ResponsesReader
from routingplane.gateway.protocols.responses.read_request import SPELLING, read_request
from routingplane.gateway.protocols.responses.relay import ResponsesRelay
from routingplane.gateway.protocols.responses.write_answer import ResponsesWriter, write_answer
from routingplane.gateway.protocols.responses.write_request import FORM, write_request
from routingplane.gateway.protocols.sse import KEEP_ALIVE, EventReader

DOOR = Door(
    read_request, forward, ResponsesRelay, write_answer, ResponsesWriter, error_body, error_event, KEEP_ALIVE, SPELLING
)
PROTOCOL = Protocol(FORM, write_request, ResponsesReader, EventReader, DOOR)
