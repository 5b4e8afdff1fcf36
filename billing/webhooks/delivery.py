"""Posts webhooks from one thread of its own, so that any number of slow receivers keep nothing else waiting."""

import asyncio
import threading
from concurrent.futures import Future
from functools import cache
from http import HTTPStatus
from typing import NamedTuple

TIMEOUT = 15


class Receipt(NamedTuple):
    """`error` never quotes the address or the answer, since either may hold a secret."""

    error: str = ""
    gone: bool = False
    retry_after: int = 0


def post(url: str, body: bytes, headers: dict[str, str]) -> Future[Receipt]:
    return asyncio.run_coroutine_threadsafe(_post(url, body, headers), _loop())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="webhooks", daemon=True).start()
    return loop


async def _post(url: str, body: bytes, headers: dict[str, str]) -> Receipt:
    # Imported late: every command loads the jobs, and few send anything.
    import aiohttp

    headers = {"content-type": "application/json", "user-agent": "routingplane", **headers}
    timeout = aiohttp.ClientTimeout(total=TIMEOUT)
    try:
        async with aiohttp.request(
            "POST", url, data=body, headers=headers, timeout=timeout, allow_redirects=False
        ) as answer:
            status, wait = answer.status, answer.headers.get("retry-after", "")
    except TimeoutError:
        return Receipt(f"No answer within {TIMEOUT} seconds")
    except aiohttp.ClientSSLError:
        return Receipt("The TLS handshake failed")
    except aiohttp.ClientConnectorError:
        return Receipt("Could not connect")
    except Exception as error:
        return Receipt(f"The request failed ({type(error).__name__})")
    if 200 <= status < 300:
        return Receipt()
    error_text = f"Answered {status}" + (", and redirects are not followed" if 300 <= status < 400 else "")
    return Receipt(error_text, status == HTTPStatus.GONE, int(wait[:9]) if wait.isdecimal() else 0)
