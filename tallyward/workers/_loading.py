"""Finding the agent that `MODULE:AGENT` names."""

import importlib
import sys
import traceback
from pathlib import Path
from typing import Any

from tallyward._errors import InvalidInput, as_failure
from tallyward._text import did_you_mean
from tallyward.workers._agent import Agent


def load_agent(app: str) -> Agent[Any]:
    name, _, attribute = app.partition(":")
    name = name.removeprefix("./").removesuffix(".py").replace("/", ".")
    if not name or name.startswith(".") or not attribute.isidentifier():
        raise InvalidInput(f"{app!r} does not name an agent. Write MODULE:AGENT, such as travel:hotels.")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise InvalidInput(
                f"There is no module {name} in {Path.cwd()}. Run this from its folder."
            ) from None
        raise InvalidInput(f"Cannot import {name}. {as_failure(error).message}{_place(error)}") from None
    agent = getattr(module, attribute, None)
    if not isinstance(agent, Agent):
        agents = [each for each, value in vars(module).items() if isinstance(value, Agent)]
        known = f"Its agents are: {', '.join(agents)}." if agents else "Define one with tallyward.Agent."
        raise InvalidInput(
            f"{name} has no agent called {attribute}.{did_you_mean(attribute, agents)} {known}"
        )
    return agent


def _place(error: BaseException) -> str:
    """The last line of the user's own code that the error passed through."""
    ours = str(Path(__file__).parent.parent)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename.startswith(str(Path.cwd())) and not (
            frame.filename.startswith(ours) or "site-packages" in frame.filename
        ):
            return f" ({Path(frame.filename).name}, line {frame.lineno})"
    return ""
