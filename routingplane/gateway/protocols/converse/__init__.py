"""Amazon Bedrock's Converse."""

from routingplane.gateway.protocols.converse.frames import FrameReader
from routingplane.gateway.protocols.converse.read_answer import ConverseReader
from routingplane.gateway.protocols.converse.write_request import FORM, write_request
from routingplane.gateway.protocols.protocol import Protocol

PROTOCOL = Protocol(FORM, write_request, ConverseReader, FrameReader)
