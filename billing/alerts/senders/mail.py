"""Plain-text e-mail, through the server that EMAIL_URL names."""

from django.conf import settings
from django.core.mail import send_mail
from django.utils.translation import gettext_noop

from billing.alerts.addresses import Address
from billing.alerts.messages import Message

NO_SERVER = gettext_noop("No mail server is set up: set EMAIL_URL on the server and the worker")


def send(address: Address, message: Message) -> str:
    if not settings.EMAIL_URL:
        return NO_SERVER
    body = "\n\n".join(f"{each.title}\n{each.text}\n{each.link}" for each in message.sections)
    try:
        send_mail(message.title, body, None, address.to.split(","))
    except OSError as error:
        # Every SMTP error is an OSError. Its text may name the recipients, so it is left out.
        return f"The mail server did not take the message ({type(error).__name__})"
    return ""
