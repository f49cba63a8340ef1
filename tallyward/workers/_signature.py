"""Reading the types of a user's function."""

import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from tallyward._codec import Codec, codec_for
from tallyward._errors import InvalidInput

_PLAIN_TYPES = (str, int, float, bool, bytes, list, dict)
_NO_CONTEXT = (*_PLAIN_TYPES, *(kind.__name__ for kind in _PLAIN_TYPES))


class Signature:
    """An async function's parameters after `ctx`, and its result.

    Annotations are read when first needed, so they may name what is defined further down the module.
    """

    def __init__(self, function: Callable[..., Any], what: str, scope: Mapping[str, Any]) -> None:
        self._function, self._what, self._scope = function, what, scope
        if not inspect.iscoroutinefunction(function):
            raise TypeError(f"{what} must be an `async def`. Run blocking code in it with asyncio.to_thread.")
        parameters = list(inspect.signature(function).parameters.values())
        if not parameters or parameters[0].annotation in _NO_CONTEXT:
            raise TypeError(f"{what} must take a context as its first parameter.")
        self.after_context = inspect.Signature(parameters[1:])

    @cached_property
    def parameters(self) -> dict[str, Codec]:
        codecs = {}
        for name, parameter in self.after_context.parameters.items():
            kind = self._resolve(parameter.annotation)
            if parameter.kind is parameter.VAR_POSITIONAL:
                kind = tuple[kind, ...]  # type: ignore[valid-type]
            elif parameter.kind is parameter.VAR_KEYWORD:
                kind = dict[str, kind]  # type: ignore[valid-type]
            codecs[name] = codec_for(kind)
        return codecs

    @cached_property
    def result(self) -> Codec:
        return codec_for(self._resolve(inspect.signature(self._function).return_annotation))

    def _resolve(self, annotation: Any) -> Any:
        return resolve(annotation, self._function, self._what, self._scope)


def resolve(annotation: Any, function: Callable[..., Any], what: str, scope: Mapping[str, Any]) -> Any:
    # One at a time: the context's own annotation is often imported for type checking only.
    if annotation is inspect.Parameter.empty:
        return Any
    holder = type("Holder", (), {"__annotations__": {"it": annotation}})
    names = getattr(inspect.unwrap(function), "__globals__", {})
    try:
        return typing.get_type_hints(holder, names, dict(scope), include_extras=True)["it"]
    except NameError as error:
        raise InvalidInput(
            f"{what} names a type that is not there at run time: {error}. Import it."
        ) from None


def callers_scope() -> Mapping[str, Any]:
    """The local names where a decorator is used, which annotations in quotes may refer to."""
    frame = sys._getframe(2)
    return {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
