"""Reading, writing, awaiting and locking keys on a board."""

from tallyward._errors import Conflict, Failure, InvalidInput
from tallyward._json import MAX_BOARD_VALUE, MAX_MESSAGE, MAX_NESTING, MIB, too_deep
from tallyward._values import Trust, lowest
from tallyward.blackboard import BoardState
from tallyward.controller.kernel import events as ev
from tallyward.controller.kernel import requests as rq
from tallyward.controller.kernel.commands import WakeReaders
from tallyward.controller.kernel.outcomes import answer, refuse
from tallyward.controller.kernel.state import Call, Space

MAX_KEYS = 100_000


def get(space: Space, call: Call, request: rq.BoardGet, now: float) -> ev.Events:
    entry = space.board(call).entries.get(request.key)
    yield from answer(space, call, now, entry.as_json() if entry else "null")


def list_entries(space: Space, call: Call, request: rq.BoardList, now: float) -> ev.Events:
    entries = space.board(call).entries
    keys = (key for key in entries if key.startswith(request.prefix) and not key.startswith(request.hidden))
    found = ",".join(entries[key].as_json() for key in sorted(keys))
    if len(found.encode()) > MAX_MESSAGE:
        text = f"The entries under {request.prefix!r} are larger than the limit of {MAX_MESSAGE // MIB} MiB."
        yield from refuse(space, call, now, Failure(InvalidInput.code, text, "Use a longer prefix."))
    else:
        yield from answer(space, call, now, f"[{found}]")


def put(space: Space, call: Call, request: rq.BoardPut, now: float) -> ev.Events:
    board = space.board(call)
    if error := objection(board, request):
        yield from refuse(space, call, now, error)
        return
    # To every reader, what an agent wrote is another agent's word at best.
    yield ev.BoardWritten(
        call.task.id, call.id, lowest(request.trust, Trust.MEDIUM), board.version(request.key) + 1
    )
    yield from answer(
        space, call, now, "null" if request.append else space.board(call).entries[request.key].as_json()
    )


def wait(space: Space, call: Call, request: rq.BoardWait, now: float) -> ev.Events:
    board = space.board(call)
    if entry := board.first_after(request.key, request.after):
        yield from answer(space, call, now, entry.as_json())
    elif call.due is not None and now >= call.due:
        yield from answer(space, call, now, "null")


def lock(space: Space, call: Call, request: rq.BoardLock, now: float) -> ev.Events:
    if space.board(call).holder(request.key) is call:
        yield from answer(space, call, now)


def wake_readers(space: Space, command: WakeReaders, now: float) -> ev.Events:
    for call in list(space.boards[command.board].watchers.get(command.key, ())):
        assert isinstance(call.request, rq.BoardWait)
        yield from wait(space, call, call.request, now)


def objection(board: BoardState[Call], request: rq.BoardPut) -> Failure | None:
    if len(board.entries) >= MAX_KEYS and request.key not in board.entries:
        text = f"The board has {MAX_KEYS:,} keys, which is the most that one can."
        return Failure(InvalidInput.code, text, "Spread the keys over several boards.")
    return _conflict(board, request) or _cannot_append(board, request)


def _conflict(board: BoardState[Call], request: rq.BoardPut) -> Failure | None:
    entry = board.entries.get(request.key)
    version = entry.version if entry else 0
    if request.expect is None or request.expect == version:
        return None
    found = f"{entry.author} wrote version {version}" if entry else "it has never been written"
    return Failure(
        Conflict.code,
        f"The board key {request.key!r} was expected at version {request.expect}, but {found}.",
        "Read it again, then write with the version that you read.",
        facts={"key": request.key, "expected": str(request.expect), "version": str(version)},
    )


def _cannot_append(board: BoardState[Call], request: rq.BoardPut) -> Failure | None:
    if not request.append:
        return None
    entry = board.entries.get(request.key)
    old = entry.value if entry else "[]"
    if not old.lstrip().startswith("["):
        return Failure(
            InvalidInput.code, f"Cannot append to the board key {request.key!r}: it is not a list."
        )
    if too_deep(f"[{request.value}]".encode()):
        text = f"The list at {request.key!r} would be nested deeper than the limit of {MAX_NESTING} levels."
        return Failure(InvalidInput.code, text, "Flatten the item.")
    if len(old.encode()) + len(request.value.encode()) + bool(entry) > MAX_BOARD_VALUE:
        text = f"The list at {request.key!r} would be larger than the limit of {MAX_BOARD_VALUE // MIB} MiB."
        return Failure(InvalidInput.code, text, "Spread the items over several keys.")
    return None
