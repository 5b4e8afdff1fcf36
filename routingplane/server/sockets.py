"""Each stream takes two sockets, and many systems start a process with room for only 1,024."""

import resource
from contextlib import suppress

WANTED = 65_536


def allow_many_sockets() -> int:
    """Returns how many files this process may now have open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = WANTED if hard == resource.RLIM_INFINITY else min(WANTED, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], WANTED)
