import asyncio
import gzip
import socket
from contextlib import suppress

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tallyward._errors import InvalidInput
from tallyward._json import MAX_CARD
from tallyward.agent_cards import _fetch, fetch_card

CARD = '{"name": "São Paulo inn"}'
CURRENT = "/.well-known/agent-card.json"
OLD = "/.well-known/agent.json"


@pytest.fixture
def pages():
    """Path to a handler, or to the arguments of a response."""
    return {}


@pytest.fixture
async def origin(pages):
    async def answer(request):
        page = pages.get(request.path, {"status": 404})
        return await page(request) if callable(page) else web.Response(**page)

    async with RawTestServer(answer, host="127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.port}"


def redirect(to):
    return {"status": 302, "headers": {"Location": to}}


async def refusal(url):
    with pytest.raises(InvalidInput) as caught:
        await fetch_card(url)
    return str(caught.value)


@pytest.mark.parametrize(
    ("given", "served"),
    [
        ("", CURRENT),
        ("/", OLD),
        ("/inn", f"/inn{CURRENT}"),
        ("/inn/", f"/inn{OLD}"),
        ("/card", "/card"),
        ("/inn.json#top", "/inn.json"),
    ],
)
async def test_the_card_is_found_at_or_below_the_url(origin, pages, given, served):
    pages[served] = {"text": CARD}
    assert await fetch_card(origin + given) == (CARD, origin + served)


async def test_the_current_path_is_preferred(origin, pages):
    pages |= {CURRENT: {"text": CARD}, OLD: {"text": "{}"}, "/": {"text": "{}"}}
    assert await fetch_card(origin) == (CARD, origin + CURRENT)


async def test_a_home_page_served_for_any_path_is_passed_over(origin, pages):
    pages |= {CURRENT: {"text": "<html>"}, OLD: {"text": CARD}}
    assert await fetch_card(origin) == (CARD, origin + OLD)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
async def test_a_byte_order_mark_is_no_error(origin, pages, encoding):
    pages[CURRENT] = {"body": CARD.encode(encoding)}
    assert (await fetch_card(origin))[0] == CARD


async def test_five_redirects_are_followed_and_six_are_not(origin, pages):
    pages |= {f"/{hops}.json": redirect(f"/{hops - 1}.json") for hops in range(1, 7)}
    pages["/0.json"] = {"text": CARD}
    assert await fetch_card(f"{origin}/5.json") == (CARD, f"{origin}/0.json")
    assert "more than 5 times" in await refusal(f"{origin}/6.json")


async def test_a_redirect_away_from_http_is_refused(origin, pages):
    pages[CURRENT] = redirect("data:,{}")
    assert "not an http(s) URL" in await refusal(origin)


async def test_each_path_that_was_tried_is_reported(origin, pages):
    pages |= {CURRENT: {"status": 401}, "/": {"text": "Welcome"}}
    message = await refusal(origin)
    assert f"{CURRENT} answered HTTP 401 and wants credentials; {OLD} answered HTTP 404" in message
    assert "/ answered with something that is not a JSON object" in message


async def test_a_card_may_be_exactly_one_mebibyte(origin, pages):
    pages[CURRENT] = {"body": b"{}".ljust(MAX_CARD)}
    assert len((await fetch_card(origin))[0]) == MAX_CARD
    pages[CURRENT] = {
        "body": gzip.compress(b"{}".ljust(MAX_CARD + 1)),
        "headers": {"Content-Encoding": "gzip"},
    }
    assert "1 MiB" in await refusal(origin)


async def test_an_endless_body_is_cut_off(origin, pages):
    async def endless(request):
        response = web.StreamResponse()
        await response.prepare(request)
        with suppress(ConnectionError):
            while True:
                await response.write(b" " * 65536)
        return response

    pages[CURRENT] = endless
    assert "1 MiB" in await refusal(origin)


async def test_a_silent_server_meets_the_timeout(origin, pages, monkeypatch):
    monkeypatch.setattr(_fetch, "TIMEOUT", 0.05)
    pages[CURRENT] = lambda request: asyncio.Event().wait()
    assert "within 0.05 seconds" in await refusal(origin)


async def test_a_dropped_connection_is_explained(origin, pages):
    async def hang_up(request):
        request.transport.close()
        return web.Response()

    pages[CURRENT] = hang_up
    assert "broke off" in await refusal(origin)


async def test_https_to_a_plain_port_is_explained(origin):
    assert "TLS failed" in await refusal(origin.replace("http:", "https:"))


async def test_a_closed_port_is_explained():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        assert "connection refused" in await refusal(f"http://127.0.0.1:{reserved.getsockname()[1]}")


async def test_credentials_in_the_url_are_not_repeated(origin, pages):
    url = origin.replace("//", "//me:secret@")
    assert "secret" not in await refusal(f"{url}?key=secret")
    pages[CURRENT] = {"text": CARD}
    assert await fetch_card(url) == (CARD, origin + CURRENT)


@pytest.mark.parametrize("url", ["", "inn.json", "data:,{}", "http://", "http://[", "http://127.0.0.1:port"])
async def test_only_http_urls_are_fetched(url):
    assert "not a valid http(s) URL" in await refusal(url)
