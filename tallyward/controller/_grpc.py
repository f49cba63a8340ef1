"""The controller over gRPC: the Control service that workers attach to, and A2A calls back to them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc
from a2a.types import a2a_pb2 as a2a
from a2a.types.a2a_pb2_grpc import A2AServiceStub

from tallyward._errors import Forbidden, InvalidInput, TallywardError, Unavailable
from tallyward._home import wrong_token
from tallyward.controller._controller import Controller
from tallyward.controller._link import Port
from tallyward.protos import control_pb2 as pb
from tallyward.protos.channels import bearer, bears, open_channel
from tallyward.protos.control_pb2_grpc import ControlServicer
from tallyward.protos.grant import HEADERS

_Context = grpc.aio.ServicerContext
_CODES = {
    Forbidden.code: grpc.StatusCode.PERMISSION_DENIED,
    InvalidInput.code: grpc.StatusCode.INVALID_ARGUMENT,
}


class Control(ControlServicer):
    def __init__(self, controller: Controller, *tokens: str) -> None:
        self._controller, self._tokens = controller, tokens

    async def Attach(self, request_iterator: Any, context: Any) -> None:  # type: ignore[override]
        if not bears(context.invocation_metadata(), *self._tokens):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, wrong_token("agent").message)
        try:
            await self._controller.attach(_Stream(context), _dial)
        except TallywardError as error:
            if not context.done():
                await context.abort(_CODES.get(error.code, grpc.StatusCode.UNAVAILABLE), error.message)


class _Stream:
    def __init__(self, context: "_Context[pb.WorkerBatch, pb.ControllerBatch]") -> None:
        self._context = context

    async def read(self) -> pb.WorkerBatch:
        batch = await self._context.read()
        if not isinstance(batch, pb.WorkerBatch):
            raise Unavailable("The worker closed its stream.")
        return batch

    async def write(self, batch: pb.ControllerBatch) -> None:
        try:
            await self._context.write(batch)
        except (grpc.aio.BaseError, asyncio.InvalidStateError, RuntimeError) as error:
            raise Unavailable(f"The worker's stream has ended: {error}") from None


class _Port:
    def __init__(self, channel: grpc.aio.Channel, token: str) -> None:
        self._send = A2AServiceStub(channel).SendMessage  # type: ignore[no-untyped-call]
        self._metadata = grpc.aio.Metadata(bearer(token), *HEADERS)

    async def send_message(self, request: a2a.SendMessageRequest) -> a2a.SendMessageResponse:
        try:
            response: a2a.SendMessageResponse = await self._send(request, metadata=self._metadata)
        except grpc.aio.AioRpcError as error:
            raise Unavailable(error.details() or error.code().name) from None
        return response


@asynccontextmanager
async def _dial(hello: pb.Hello) -> AsyncIterator[Port]:
    async with open_channel(hello.address) as channel:
        yield _Port(channel, hello.token)
