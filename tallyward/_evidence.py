"""Evidence: a CEL condition that ties a tool call's arguments to an earlier result."""

from tallyward._errors import InvalidInput
from tallyward._json import Json, loads

_MAX_LENGTH = 2000


class Evidence:
    def __init__(self, condition: str) -> None:
        import cel  # Takes a quarter of a second, and most programs declare no evidence.

        if len(condition) > _MAX_LENGTH:
            raise InvalidInput(f"Evidence can be at most {_MAX_LENGTH} characters long.")
        try:
            self._program = cel.compile(condition)
        except ValueError as error:
            raise InvalidInput(f"The evidence is not a CEL expression: {error}") from None
        if not {"args", "result"} <= set(self._program.variables()):
            raise InvalidInput(
                f"The evidence {condition!r} must compare `args` with `result`: "
                "an unrelated read proves nothing.",
                suggestion="""For example: source == 'quote' && result.price == args.offer.price""",
            )

    def holds(self, arguments: Json, result: Json, agent: str, source: str) -> bool:
        names = {"args": loads(arguments), "result": loads(result), "agent": agent, "source": source}
        try:
            return self._program.execute(names) is True
        except Exception:
            # Results of every shape are tried, and CEL raises on one that lacks a field.
            return False
