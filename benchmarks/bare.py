"""The fan-out in bare gRPC: the same A2A calls, with no controller, journal, budget or token.

`python -m benchmarks.bare` is a leaf, and with the addresses of leaves a planner. It prints its own address.
"""

import asyncio
import gc
import sys
from collections.abc import Awaitable, Callable

import grpc
import uvloop
from a2a.types import a2a_pb2 as a2a
from a2a.types import a2a_pb2_grpc as services


def caller(address: str) -> Callable[[int], Awaitable[int]]:
    send = services.A2AServiceStub(grpc.aio.insecure_channel(address)).SendMessage

    async def call(number: int) -> int:
        message = a2a.Message(message_id=str(number), parts=[a2a.Part(raw=b"%d" % number)])
        response = await send(a2a.SendMessageRequest(message=message), timeout=60)
        return int(response.task.artifacts[0].parts[0].raw)

    return call


class Agent(services.A2AServiceServicer):
    def __init__(self, leaves: list[str]) -> None:
        self._leaves = [caller(address) for address in leaves]

    async def SendMessage(self, request: a2a.SendMessageRequest, context: object) -> a2a.SendMessageResponse:
        number = int(request.message.parts[0].raw)
        if self._leaves:
            number = sum(await asyncio.gather(*(call(number) for call in self._leaves)))
        response = a2a.SendMessageResponse()
        response.task.status.state = a2a.TASK_STATE_COMPLETED
        response.task.artifacts.add().parts.add(raw=b"%d" % number)
        return response


async def serve(leaves: list[str]) -> None:
    server = grpc.aio.server()
    services.add_A2AServiceServicer_to_server(Agent(leaves), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(f"127.0.0.1:{port}", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    gc.set_threshold(20_000)  # As in Tallyward's own processes.
    uvloop.run(serve(sys.argv[1:]))
