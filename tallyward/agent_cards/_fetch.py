"""Fetching a card from a URL that an operator gave.

aiohttp is imported on use: most programs that read cards never fetch one, and it is slow to load.
"""

import asyncio
import os
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, urlsplit

from tallyward._errors import InvalidInput
from tallyward._json import MAX_CARD, check_size
from tallyward._text import brief, decode, printable

if TYPE_CHECKING:
    import aiohttp

TIMEOUT = 10.0
"""Seconds for the whole fetch, every path and redirect included."""
MAX_REDIRECTS = 5

_WELL_KNOWN = ("/.well-known/agent-card.json", "/.well-known/agent.json")
# A server that offers its card in several shapes takes a request with no version for 0.3.
_HEADERS = {"Accept": "application/json, application/a2a+json, */*;q=0.1", "A2A-Version": "1.0"}


class _NotThere(Exception):
    """What a server answered instead of a card. Another of its paths may still have one."""


async def fetch_card(url: str) -> tuple[str, str]:
    """The text of the card at or below `url`, and the URL that it finally came from."""
    import aiohttp

    parts = _split(url)
    try:
        async with asyncio.timeout(TIMEOUT), aiohttp.ClientSession(headers=_HEADERS) as session:
            return await _first_card(session, parts)
    except TimeoutError:
        cause = f"it did not arrive within {TIMEOUT:g} seconds. Check that the agent is up, and try again"
    except aiohttp.TooManyRedirects:
        cause = f"it redirects more than {MAX_REDIRECTS} times. Give the URL where the card really is"
    except aiohttp.RedirectClientError:
        cause = "it redirects to something that is not an http(s) URL. Give the URL where the card really is"
    except aiohttp.ClientSSLError as error:
        cause = f"TLS failed ({error.os_error}). Check the certificate, and whether the agent speaks https"
    except aiohttp.ClientConnectorError as error:
        cause = f"{_reason(error.os_error)}. Check the address, and that the agent is up"
    except ValueError:
        cause = "it is not a valid URL. Check its spelling"
    except aiohttp.ClientError:
        cause = "the answer broke off or was not HTTP. Check that this is the agent's HTTP port"
    raise InvalidInput(f"Cannot fetch the card at {_shown(parts)}: {cause}.")


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts._replace(fragment="")
    except ValueError:
        pass
    raise InvalidInput(
        f"{brief(url.rpartition('@')[2])!r} is not a valid http(s) URL. Give one such as https://agent.example."
    )


def _candidates(parts: SplitResult) -> list[SplitResult]:
    if parts.path.endswith(".json"):
        return [parts]
    below = [parts._replace(path=parts.path.rstrip("/") + path) for path in _WELL_KNOWN]
    # The URL itself comes last, because an agent's endpoint may answer a GET with JSON that is no card.
    return [*below, parts]


async def _first_card(session: "aiohttp.ClientSession", parts: SplitResult) -> tuple[str, str]:
    answers = []
    for candidate in _candidates(parts):
        try:
            return await _get(session, candidate)
        except _NotThere as answer:
            answers.append(f"{printable(candidate.path or '/')} {answer}")
    raise InvalidInput(
        f"There is no card at {_shown(parts)}: {'; '.join(answers)}.",
        suggestion="Give the card's own URL, or save the card and give the file.",
    )


async def _get(session: "aiohttp.ClientSession", parts: SplitResult) -> tuple[str, str]:
    what = f"The card at {_shown(parts)}"
    # aiohttp gives up on reaching its maximum, not on passing it.
    async with session.get(parts.geturl(), max_redirects=MAX_REDIRECTS + 1) as response:
        if response.status != 200:
            needs = " and wants credentials" if response.status in (401, 403) else ""
            raise _NotThere(f"answered HTTP {response.status}{needs}")
        data = bytearray()
        # Content-Length may be absent, false, or that of a compressed body; count what really arrives.
        async for chunk in response.content.iter_chunked(64 * 1024):
            data += chunk
            check_size(len(data), what, MAX_CARD)
    # Many sites answer any path with their home page. The other bytes are byte order marks and spacing.
    if not data.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith(b"{"):
        raise _NotThere("answered with something that is not a JSON object")
    return decode(bytes(data), what), str(response.url.with_user(None))


def _reason(error: OSError) -> str:
    # asyncio replaces the system's wording with "Connect call failed". Resolver errors are negative.
    reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return (reason or "cannot connect").lower()


def _shown(parts: SplitResult) -> str:
    """The URL without the parts that may hold a secret."""
    return printable(brief(parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl(), 200))
