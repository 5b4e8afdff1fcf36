"""A key's limit of requests in any 60 seconds. Its tokens are counted later, once the request's size is known."""

import math
import secrets

from routingplane.access.caller import Caller
from routingplane.core import load
from routingplane.core.errors import TooMany


async def admit(caller: Caller) -> None:
    """Count a request, or refuse it if the key is at its limit. A refused request does not count."""
    if caller.rpm is None:
        return
    (wait,) = await load.take([load.Limits(f"requests:{caller.id}", rpm=caller.rpm)], secrets.token_hex(8), 0)
    if wait:
        raise TooMany(f"This key is limited to {caller.rpm:,} requests a minute.", retry_after=math.ceil(wait))
