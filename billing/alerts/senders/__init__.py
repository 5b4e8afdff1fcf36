"""One module for each kind of channel. Its `send` returns a blank text on success, else an error with no secret."""

from billing.alerts import addresses
from billing.alerts.messages import Message
from billing.alerts.models import Channel
from billing.alerts.senders import feishu, mail, slack

_SENDERS = {Channel.Kind.SLACK: slack.send, Channel.Kind.FEISHU: feishu.send, Channel.Kind.EMAIL: mail.send}


def send(channel: Channel, message: Message) -> str:
    if (address := addresses.decrypt(channel.secret)) is None:
        return addresses.UNREADABLE
    return _SENDERS[Channel.Kind(channel.kind)](address, message)
