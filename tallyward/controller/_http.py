"""The HTTP API that `Client` and the command line use. Every route needs a token."""

import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from tallyward._budget import read_limits
from tallyward._errors import Forbidden, InvalidInput, TallywardError, as_failure
from tallyward._home import wrong_token
from tallyward._json import MAX_MESSAGE, MIB, check_size, checked
from tallyward._values import Trust, Verdict
from tallyward.controller._controller import Controller
from tallyward.controller.kernel import commands as cmd

T = TypeVar("T")

_MAX_BODY = MAX_MESSAGE + MIB
_STATUS = {"invalid_input": 400, "forbidden": 403, "no_agent": 404, "not_found": 404, "unavailable": 503}

_Name = Annotated[str, Meta(min_length=1, max_length=256)]
_Labels = Annotated[dict[_Name, Annotated[str, Meta(max_length=1024)]], Meta(max_length=32)]
_RULES = {
    "key": "A key is text of 1 to 256 characters.",
    "by": "A person's name is text of 1 to 256 characters.",
    "labels": "A run has at most 32 labels, each a name of 1 to 256 characters with text of at most 1,024.",
    "reason": "A reason is text of at most 4,000 characters.",
}


@dataclass(frozen=True)
class Tokens:
    operator: str
    agent: str


class _NewRun(Struct):
    target: str
    input: Raw = Raw(b"null")
    budget: dict[str, str] = {}
    key: _Name | None = None
    labels: _Labels = {}


class _Order(Struct):
    by: _Name
    reason: Annotated[str, Meta(max_length=4000)] = ""
    budget: dict[str, str] = {}
    value: Raw = Raw(b"null")
    verdict: Verdict | None = None


class _NewAgent(Struct):
    card: str
    source: str = "The card"
    base_url: str | None = None


class _NewEntry(Struct):
    by: _Name
    board: str
    key: str
    value: Raw
    expect: Annotated[int, Meta(ge=0)] | None = None


class _Query(Struct):
    wait: Annotated[float, Meta(ge=0, le=60)] = 0
    after: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 20
    since: Annotated[int, Meta(ge=0)] | None = None
    name: str = ""
    key: str = ""
    text: str = ""
    tags: str = "[]"
    labels: str = "{}"


def create_app(controller: Controller, tokens: Tokens, grpc_port: int) -> Starlette:
    async def where(request: Request) -> object:
        return {"grpc_port": grpc_port}

    async def start(request: Request) -> object:
        new = await _body(request, _NewRun)
        input = bytes(new.input).decode()
        return await controller.operations.start(
            new.target, input, read_limits(new.budget), new.key, new.labels
        )

    async def runs(request: Request) -> object:
        return await controller.operations.runs(_query(request).limit)

    async def run(request: Request) -> object:
        return await controller.operations.run(request.path_params["id"], _query(request).wait)

    async def events(request: Request) -> object:
        query = _query(request)
        lines, ended = await controller.operations.events(request.path_params["id"], query.after, query.wait)
        return {"events": lines, "ended": ended}

    async def progress(request: Request) -> object:
        return await controller.operations.progress(request.path_params["id"], _query(request).after)

    async def inbox(request: Request) -> object:
        query = _query(request)
        return await controller.operations.inbox(_decode(query.labels, dict[str, str]), query.name)

    async def tell(request: Request) -> object:
        verb = request.scope["path"].rpartition("/")[2]
        return await controller.operations.tell(
            _command(verb, request.path_params["id"], await _body(request, _Order))
        )

    async def agents(request: Request) -> object:
        return await controller.operations.agents()

    # An agent's name is free text and may hold a slash, so it travels in the query.
    async def agent(request: Request) -> object:
        return await controller.operations.agent(_query(request).name)

    async def remove_agent(request: Request) -> object:
        return await controller.operations.remove_agent(_query(request).name)

    async def admit_agent(request: Request) -> object:
        return await controller.operations.admit_agent(_query(request).name)

    async def add_agent(request: Request) -> object:
        new = await _body(request, _NewAgent)
        return await controller.operations.add_agent(new.card, new.source, new.base_url)

    async def schema(request: Request) -> object:
        return controller.operations.input_schema(_query(request).name)

    async def skills(request: Request) -> object:
        query = _query(request)
        return controller.operations.find(query.text, _decode(query.tags, list[str]))

    async def boards(request: Request) -> object:
        return await controller.operations.boards.names()

    async def board(request: Request) -> object:
        query, boards = _query(request), controller.operations.boards
        read = {"entries": boards.entries, "entry": boards.get, "history": boards.history}
        return await read[request.scope["path"].rpartition("/")[2]](query.name, query.key)

    async def changes(request: Request) -> object:
        query = _query(request)
        return await controller.operations.boards.changes(query.name, query.key, query.since, query.wait)

    async def put(request: Request) -> object:
        new = await _body(request, _NewEntry)
        value = bytes(new.value).decode()
        return await controller.operations.boards.put(
            new.board, new.key, value, new.by, Trust.HIGH, new.expect
        )

    def route(method: str, path: str, handle: Callable[[Request], Awaitable[object]], *more: str) -> Route:
        return Route(f"/api/v1{path}", _endpoint(handle, tokens, (tokens.operator, *more)), methods=[method])

    return Starlette(
        routes=[
            route("POST", "/runs", start),
            route("GET", "/runs/{id}", run),
            route("GET", "/runs", runs),
            route("GET", "/runs/{id}/events", events),
            route("GET", "/runs/{id}/progress", progress),
            *(route("POST", f"/runs/{{id}}/{verb}", tell) for verb in ("cancel", "pause", "resume")),
            route("GET", "/inbox", inbox),
            *(route("POST", f"/inbox/{{id}}/{verb}", tell) for verb in ("approve", "deny", "answer")),
            route("POST", "/effects/{id}/settle", tell),
            route("GET", "/agents", agents),
            route("POST", "/agents", add_agent),
            route("GET", "/agent", agent),
            route("POST", "/agent/admit", admit_agent),
            route("DELETE", "/agent", remove_agent),
            route("GET", "/skills", skills),
            route("GET", "/schema", schema),
            route("GET", "/boards", boards),
            *(route("GET", f"/board/{part}", board) for part in ("entries", "entry", "history")),
            route("GET", "/board/changes", changes),
            route("POST", "/board/entry", put),
            route("GET", "/controller", where, tokens.agent),
        ]
    )


def _endpoint(
    handle: Callable[[Request], Awaitable[object]], tokens: Tokens, allowed: tuple[str, ...]
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        given = request.headers.get("authorization", "").encode()

        def bears(token: str) -> bool:
            return hmac.compare_digest(given, f"Bearer {token}".encode())

        if not any(map(bears, allowed)):
            if bears(tokens.agent):
                return _refusal(Forbidden("That is an agent's token. Only an operator's can do this."))
            return _refusal(wrong_token("agent" if tokens.agent in allowed else "operator"), 401)
        try:
            return Response(msgspec.json.encode(await handle(request)), media_type="application/json")
        except TallywardError as error:
            return _refusal(error)
        except ClientDisconnect:
            return Response(status_code=400)

    return endpoint


def _refusal(error: TallywardError, status: int | None = None) -> Response:
    body = msgspec.json.encode({"error": as_failure(error)})
    return Response(body, status or _STATUS.get(error.code, 409), media_type="application/json")


def _command(verb: str, id: str, order: _Order) -> cmd.FromPerson:
    run, by = id.partition(".")[0], order.by
    value = checked(bytes(order.value).decode(), "The value")
    match verb:
        case "cancel":
            return cmd.Cancel(id, by)
        case "pause":
            return cmd.Pause(id, by)
        case "resume":
            return cmd.Resume(id, by, read_limits(order.budget))
        case "approve":
            return cmd.Approve(run, id, by, order.reason)
        case "deny":
            return cmd.Deny(run, id, by, order.reason)
        case "answer":
            return cmd.Answer(run, id, by, value)
    if not order.verdict:
        raise InvalidInput("Settling needs a verdict: done, not_done or retry.")
    return cmd.Settle(run, id, by, order.verdict, value)


async def _body(request: Request, kind: type[T]) -> T:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY:
            check_size(len(body), "The request")
    return _decode(body, kind)


def _decode(data: bytearray | str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data.decode() if isinstance(data, bytearray) else data, type=kind)
    except (ValueError, RecursionError) as error:
        field = str(error).rpartition("`$.")[2].rstrip("`").partition("[")[0]
        raise InvalidInput(_RULES.get(field) or f"The request is malformed: {error}.") from None


def _query(request: Request) -> _Query:
    try:
        return msgspec.convert(dict(request.query_params), _Query, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"The query is malformed: {error}.") from None
