"""The A2A 1.0 card of a native agent."""

from collections.abc import Sequence

from tallyward._errors import InvalidInput
from tallyward._json import dumps
from tallyward.agent_cards._card import Skill
from tallyward.agent_cards._fields import Object, quoted
from tallyward.protos import EXTENSION

_DEFAULT_MODES = ("application/json",)


def write_card(
    *,
    name: str,
    description: str,
    version: str,
    skills: Sequence[Skill],
    address: str,
    max_open_tasks: int | None,
) -> str:
    """The card, as JSON, of an agent whose worker serves gRPC at `address` (`host:port`).

    A2A lets no required field be empty, so a name or an id stands in for any that was left out.
    """
    card = {
        "name": name,
        "description": description or name,
        "version": version or "0",
        "supportedInterfaces": [{"url": address, "protocolBinding": "GRPC", "protocolVersion": "1.0"}],
        "capabilities": {"extensions": [_extension(skills, max_open_tasks)]},
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {}}}],
        "defaultInputModes": _DEFAULT_MODES,
        "defaultOutputModes": _DEFAULT_MODES,
        "skills": [_skill(skill) for skill in skills],
    }
    try:
        return dumps(card)
    except (TypeError, UnicodeEncodeError) as error:
        raise InvalidInput(
            f"The card of {quoted(name)} cannot be written as JSON: {error}.",
            suggestion="Check the agent's descriptions, tags and schemas.",
        ) from None


def _extension(skills: Sequence[Skill], max_open_tasks: int | None) -> Object:
    schemas = {
        skill.id: _present(inputSchema=skill.input_schema, outputSchema=skill.output_schema)
        for skill in skills
    }
    # Params are a protobuf Struct, whose numbers are doubles, so the counter goes as text.
    limit = None if max_open_tasks is None else str(max_open_tasks)
    return {
        "uri": EXTENSION,
        "description": "Tasks carry a grant: what they may spend, until when, and what they may do.",
        "params": _present(skills=schemas, maxOpenTasks=limit),
    }


def _skill(skill: Skill) -> Object:
    return _present(
        id=skill.id,
        name=skill.name or skill.id,
        description=skill.description or skill.name or skill.id,
        tags=skill.tags or [skill.id],
        examples=skill.examples or None,
        inputModes=skill.input_modes or None,
        outputModes=skill.output_modes or None,
    )


def _present(**members: object) -> Object:
    return {name: value for name, value in members.items() if value is not None}
