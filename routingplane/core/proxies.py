from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(url: str) -> str | None:
    """From HTTPS_PROXY, HTTP_PROXY and NO_PROXY. aiohttp's `trust_env` would also send the passwords in ~/.netrc."""
    parts = urlsplit(url)
    if proxy_bypass(parts.netloc) or not (proxy := getproxies().get(parts.scheme)):
        return None
    # As curl reads it.
    return proxy if "://" in proxy else f"http://{proxy}"
