import pytest
from a2a.types.a2a_pb2 import AgentCard
from google.api import field_behavior_pb2
from google.protobuf import json_format

from tallyward._errors import InvalidInput
from tallyward.agent_cards import Interface, Skill, read_card, write_card

BOOK = Skill(
    id="book",
    name="Book a room",
    description="Books the cheapest room in São Paulo.",
    tags=("hotel", "travel"),
    examples=("A room for two",),
    input_modes=("application/json", "text/plain"),
    output_modes=("application/json",),
    input_schema={"type": "object", "properties": {"nights": {"type": "integer", "maximum": 30}}},
    output_schema={},
)


def written(**changes):
    arguments = {
        "name": "hotels",
        "description": "Finds rooms.",
        "version": "1.2",
        "skills": [BOOK],
        "address": "127.0.0.1:7001",
        "max_open_tasks": 3,
    }
    return write_card(**arguments | changes)


def empty_required_fields(message):
    present = {field.name for field, _ in message.ListFields()}
    for field in message.DESCRIPTOR.fields:
        behaviour = field.GetOptions().Extensions[field_behavior_pb2.field_behavior]
        if field_behavior_pb2.REQUIRED in behaviour and field.name not in present:
            yield field.name


def test_reading_gives_back_all_that_was_written():
    card = read_card(written())
    assert (card.name, card.description, card.version) == ("hotels", "Finds rooms.", "1.2")
    assert card.skills == (BOOK,)
    assert card.interfaces == (Interface("127.0.0.1:7001", "GRPC", "1.0"),)
    assert (card.auth, card.max_open_tasks, card.usable, card.problems) == (("bearer",), 3, True, ())


def test_what_was_left_out_is_filled_in_or_stays_absent():
    card = read_card(written(skills=[Skill("ping")], max_open_tasks=None))
    modes = ("application/json",)
    assert card.skills == (Skill("ping", "ping", "ping", ("ping",), (), modes, modes),)
    assert card.max_open_tasks is None


def test_the_official_sdk_parses_it_strictly_with_no_required_field_empty():
    text = written(description="", version="", skills=[BOOK, Skill("ping")])
    card = json_format.Parse(text, AgentCard(), ignore_unknown_fields=False)
    parts = [card, *card.skills, *card.supported_interfaces]
    assert [name for part in parts for name in empty_required_fields(part)] == []
    assert "skills" in empty_required_fields(AgentCard())
    assert card.security_schemes["bearer"].http_auth_security_scheme.scheme == "Bearer"
    assert list(card.security_requirements[0].schemes) == ["bearer"]


def test_it_survives_the_protobuf_wire():
    sent = json_format.Parse(written(max_open_tasks=2**53 + 1), AgentCard()).SerializeToString()
    card = read_card(json_format.MessageToJson(AgentCard.FromString(sent)))
    assert (card.skills, card.auth, card.max_open_tasks) == ((BOOK,), ("bearer",), 2**53 + 1)


def test_what_json_cannot_hold_is_refused():
    with pytest.raises(InvalidInput, match="The card of 'hotels' cannot be written"):
        written(skills=[Skill("book", input_schema={"default": object()})])
