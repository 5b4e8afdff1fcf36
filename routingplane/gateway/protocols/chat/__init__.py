"""OpenAI's Chat Completions, which most other vendors imitate."""

from routingplane.gateway.protocols.chat.errors import error_body, error_event
from routingplane.gateway.protocols.chat.forward import forward
from routingplane.gateway.protocols.chat.read_answer import ChatReader
from routingplane.gateway.protocols.chat.read_request import read_request
from routingplane.gateway.protocols.chat.relay import ChatRelay
from routingplane.gateway.protocols.chat.write_answer import ChatWriter, write_answer
from routingplane.gateway.protocols.chat.write_request import FORM, write_request
from routingplane.gateway.protocols.protocol import Door, Protocol
from routingplane.gateway.protocols.sse import KEEP_ALIVE, EventReader

DOOR = Door(read_request, forward, ChatRelay, write_answer, ChatWriter, error_body, error_event, KEEP_ALIVE, {})
PROTOCOL = Protocol(FORM, write_request, ChatReader, EventReader, DOOR)
