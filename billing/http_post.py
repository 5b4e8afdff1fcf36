"""Sends HTTP POSTs from one thread with its own event loop, so that slow receivers keep nothing else waiting."""

import asyncio
import threading
from concurrent.futures import Future
from functools import cache
from http import HTTPStatus
from typing import NamedTuple

from django.utils.translation import gettext_noop

from routingplane.core.proxies import proxy_for

TIMEOUT = 15
_MAX_ANSWER = 4096


class Receipt(NamedTuple):
    """How a POST ended. `error` is blank on success. It never quotes the address or the answer: both may be secret."""

    error: str = ""
    gone: bool = False
    retry_after: int = 0
    answer: bytes = b""


def post(url: str, body: bytes, headers: dict[str, str], *, read_answer: bool = False) -> Future[Receipt]:
    return asyncio.run_coroutine_threadsafe(_post(url, body, headers, read_answer), _loop())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="webhooks", daemon=True).start()
    return loop


async def _post(url: str, body: bytes, headers: dict[str, str], read_answer: bool) -> Receipt:
    # Imported late: every command loads the jobs, and few send anything.
    import aiohttp

    headers = {"content-type": "application/json", "user-agent": "routingplane", **headers}
    timeout, content = aiohttp.ClientTimeout(total=TIMEOUT), b""
    try:
        async with aiohttp.request(
            "POST", url, data=body, headers=headers, timeout=timeout, allow_redirects=False, proxy=proxy_for(url)
        ) as answer:
            status, wait = answer.status, answer.headers.get("retry-after", "")
            while read_answer and (more := await answer.content.read(_MAX_ANSWER - len(content))):
                content += more
    except TimeoutError:
        return Receipt(f"No answer within {TIMEOUT} seconds")
    except aiohttp.ClientSSLError:
        return Receipt(gettext_noop("The TLS handshake failed"))
    except aiohttp.ClientProxyConnectionError:
        return Receipt(gettext_noop("Could not connect to the proxy"))
    except aiohttp.ClientHttpProxyError as refusal:
        return Receipt(f"The proxy answered {refusal.status}")
    except aiohttp.ClientConnectorError:
        return Receipt(gettext_noop("Could not connect"))
    except Exception as error:
        return Receipt(f"The request failed ({type(error).__name__})")
    if 200 <= status < 300:
        return Receipt(answer=content)
    error_text = f"Answered {status}" + (", and redirects are not followed" if 300 <= status < 400 else "")
    return Receipt(error_text, status == HTTPStatus.GONE, int(wait[:9]) if wait.isdecimal() else 0)
