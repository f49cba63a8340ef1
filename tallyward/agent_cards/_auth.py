"""The authentication that a card asks for.

A requirement that cannot be understood is kept as `unspecified`: a card must never look more open than its
agent is.
"""

from collections.abc import Iterator

from tallyward.agent_cards._fields import Object, as_list, member, quoted

UNSPECIFIED = "unspecified"

_OPEN = ("none", "public", "anonymous")


def read_auth(card: Object, problems: list[str]) -> tuple[str, ...]:
    """Names of schemes: those that the card or any skill requires, then those only declared."""
    holders = [card, *(skill for skill in as_list(card.get("skills")) if isinstance(skill, dict))]
    required = [name for holder in holders for name in _required(holder)]
    blocks = [holder.get(key) for holder in holders for key in ("authentication", "auth")]
    old_style = [name for block in blocks for name in _old_style(block)]
    declared = dict.fromkeys(map(_name, _keys_or_items(member(card, "securitySchemes"))))

    names = tuple(dict.fromkeys([*required, *old_style, *declared]))
    if UNSPECIFIED in names:
        problems.append("The card asks for authentication without naming a scheme.")
    problems.extend(
        f"The card requires the security scheme {quoted(name)} but does not define it."
        for name in required
        if name not in declared and name != UNSPECIFIED
    )
    return names


def _required(holder: Object) -> Iterator[str]:
    """From 1.0's `{"schemes": {NAME: ...}}` and 0.3's `{NAME: scopes}`, under either one's key."""
    for key in ("securityRequirements", "security"):
        for requirement in filter(None, as_list(member(holder, key))):
            if isinstance(requirement, dict):
                schemes = requirement.get("schemes")
                beside = [name for name in requirement if name != "schemes"]
                yield from map(_name, [*_keys_or_items(schemes), *beside])
            else:
                yield _name(requirement)


def _old_style(block: object) -> Iterator[str]:
    """From the `authentication` of early cards: `{"schemes": [NAME]}` and its home-made relatives."""
    for entry in filter(None, as_list(block)):
        schemes = member(entry, "schemes", "scheme", "type") if isinstance(entry, dict) else entry
        names = [name for name in map(_name, _keys_or_items(schemes)) if name.lower() not in _OPEN]
        yield from names
        required = member(entry, "required")
        says_something_else = schemes is None and required is None and any(entry.values())
        if not names and (required or says_something_else):
            yield UNSPECIFIED


def _keys_or_items(schemes: object) -> list[object]:
    return list(schemes) if isinstance(schemes, dict) else as_list(schemes or None)


def _name(scheme: object) -> str:
    name = member(scheme, "scheme", "type", "name") or scheme
    return name.strip() if isinstance(name, str) and name.strip() else UNSPECIFIED
