"""Errors that keep their code, path and facts across every hop."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import field as _field
from typing import ClassVar


@dataclass(frozen=True, slots=True)
class Failure:
    """An error as data: what is journaled, sent, and shown as a run's `error`."""

    code: str
    message: str
    suggestion: str = ""
    """What to do next, if the message does not already say."""
    path: tuple[str, ...] = ()
    """The skills from the run's root down to where it happened, each as `agent/skill`."""
    facts: Mapping[str, str] = _field(default_factory=dict)
    retryable: bool = False
    field: str = ""
    """The part of an input that was at fault."""

    def __str__(self) -> str:
        return f"{self.message}\n{self.suggestion}" if self.suggestion else self.message


class TallywardError(Exception):
    """The root of every error that Tallyward raises."""

    code: ClassVar[str] = "agent_error"

    def __init__(
        self,
        message: str = "",
        *,
        suggestion: str = "",
        path: Sequence[str] = (),
        facts: Mapping[str, str] | None = None,
        retryable: bool = False,
        field: str = "",
    ) -> None:
        self.message = str(message) or (type(self).__doc__ or self.code).splitlines()[0]
        self.suggestion = suggestion
        self.path = tuple(path)
        self.facts = {str(name): str(value) for name, value in (facts or {}).items()}
        self.retryable = retryable
        self.field = field
        super().__init__(self.message)

    def __str__(self) -> str:
        return str(as_failure(self))


class AgentError(TallywardError):
    """An agent's own code failed."""


class BudgetExhausted(TallywardError):
    """A limit has no room for what was asked."""

    code = "budget_exhausted"


class Canceled(TallywardError):
    """The task was canceled."""

    code = "canceled"


class CheckFailed(TallywardError):
    """A result does not fit its schema or its check."""

    code = "check_failed"


class Conflict(TallywardError):
    """Something else got there first."""

    code = "conflict"


class Deadlock(TallywardError):
    """This wait could never end."""

    code = "deadlock"


class Denied(TallywardError):
    """A person refused the call."""

    code = "denied"


class Forbidden(TallywardError):
    """The caller may not do this."""

    code = "forbidden"


class Handoff(TallywardError):
    """The work was given to a person."""

    code = "handoff"


class InvalidInput(TallywardError):
    """An input is malformed or past a limit."""

    code = "invalid_input"


class Loop(TallywardError):
    """The same work is being asked for again."""

    code = "loop"


class NoAgent(TallywardError):
    """No registered agent can take the task."""

    code = "no_agent"


class NotDone(TallywardError):
    """The tool did nothing."""

    code = "not_done"


class NotFound(TallywardError):
    """There is no such run, inbox item or effect."""

    code = "not_found"


class Unavailable(TallywardError):
    """The controller cannot be reached or cannot serve."""

    code = "unavailable"


_CLASSES = {kind.code: kind for kind in TallywardError.__subclasses__()}

# An exception's text can hold a whole response body, and it is copied into every ancestor's record.
_MAX_MESSAGE = 8000


def as_failure(error: BaseException) -> Failure:
    """Describe any exception; one that is not ours becomes an `agent_error`."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TallywardError):
        facts = {_storable(name): _storable(value) for name, value in error.facts.items()}
        return Failure(
            error.code,
            _storable(error.message),
            _storable(error.suggestion),
            error.path,
            facts,
            error.retryable,
            _storable(error.field),
        )
    kind, text = type(error).__name__, ""
    with suppress(Exception):
        text = str(error)
    return Failure(
        AgentError.code,
        _storable(f"{kind}: {text}" if text else kind),
        facts={"type": kind},
        retryable=isinstance(error, TimeoutError | ConnectionError),
    )


def as_error(failure: Failure) -> TallywardError:
    return _CLASSES.get(failure.code, AgentError)(
        failure.message,
        suggestion=failure.suggestion,
        path=failure.path,
        facts=failure.facts,
        retryable=failure.retryable,
        field=failure.field,
    )


def _storable(text: str) -> str:
    short = text if len(text) <= _MAX_MESSAGE else f"{text[:_MAX_MESSAGE]}…"
    return short.encode(errors="backslashreplace").decode()
