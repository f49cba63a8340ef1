"""Putting something before a person."""

from tallyward._values import ItemKind
from tallyward.controller.kernel import events as ev
from tallyward.controller.kernel.state import Call, Task


def open_item(
    task: Task, kind: ItemKind, text: str, call: Call | None = None, expires: float | None = None
) -> ev.ItemOpened:
    item = f"{task.run.id}.i{len(task.run.items) + 1}"
    return ev.ItemOpened(task.id, item, kind, text, call.id if call else None, expires)


def pause_for_top_up(root: Task, error_text: str) -> ev.Events:
    yield ev.RunPaused(root.id)
    yield open_item(root, "top_up", error_text)
