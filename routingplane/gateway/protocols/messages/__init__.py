"""Anthropic's Messages, on its own API and on Vertex."""

from routingplane.gateway.protocols.messages.errors import error_body, error_event
from routingplane.gateway.protocols.messages.forward import forward
from routingplane.gateway.protocols.messages.read_answer import MessagesReader
from routingplane.gateway.protocols.messages.read_request import SPELLING, read_request
from routingplane.gateway.protocols.messages.relay import MessagesRelay
from routingplane.gateway.protocols.messages.write_answer import MessagesWriter, write_answer
from routingplane.gateway.protocols.messages.write_request import FORM, write_request
from routingplane.gateway.protocols.protocol import Door, Protocol
from routingplane.gateway.protocols.sse import EventReader, typed_event

PING = typed_event({"type": "ping"})
DOOR = Door(read_request, forward, MessagesRelay, write_answer, MessagesWriter, error_body, error_event, PING, SPELLING)
PROTOCOL = Protocol(FORM, write_request, MessagesReader, EventReader, DOOR)
