"""Google's generateContent, on the Gemini API and on Vertex."""

from routingplane.gateway.protocols.gemini.read_answer import GeminiReader
from routingplane.gateway.protocols.gemini.write_request import FORM, write_request
from routingplane.gateway.protocols.protocol import Protocol
from routingplane.gateway.protocols.sse import EventReader

PROTOCOL = Protocol(FORM, write_request, GeminiReader, EventReader)
