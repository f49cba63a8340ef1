"""The `[boards.NAME."PREFIX"]` tables: who may read and write, and what values must look like."""

import json

import pytest

from tallyward import Forbidden, InvalidInput, TallywardError
from tallyward._config import load_config
from tallyward.testing import local
from tests.boards.office import in_virtual_time, open_office
from tests.rules.helpers import caught, output_of

on_both = pytest.mark.parametrize("name", ["depot", "run"])
PRICE = {"type": "object", "required": ["euros"], "properties": {"euros": {"minimum": 0, "multipleOf": 0.01}}}


def board_of(ctx, name):
    return ctx.board if name == "run" else ctx.shared(name)


async def error_of(awaitable):
    with pytest.raises(TallywardError) as raised:
        await awaitable
    return raised.value


async def try_everything(board, key):
    """What the board lets this task do with the key."""

    async def lock():
        async with board.lock(key):
            pass

    deeds = {
        "get": lambda: board.get(key),
        "wait": lambda: board.wait(key),
        "put": lambda: board.put(key, []),
        "append": lambda: board.append(key, 1),
        "lock": lock,
    }
    allowed = [name for name, deed in deeds.items() if await caught(deed()) != "forbidden"]
    return " ".join(allowed + ["list"] * any(entry.key == key for entry in await board.entries()))


@on_both
@in_virtual_time
async def test_every_rule_whose_prefix_matches_must_allow_an_agent(shop, bank, name):
    rules = {
        "price/": {"write": ["bank"]},
        "price/secret/": {"read": ["bank"], "write": ["bank", "shop"]},
        "tips/": {"read": ["bank"]},
        "open/": {"read": ["bank", "shop"], "write": ["bank", "shop"]},
    }
    keys = ["price/tea", "price/secret/tea", "tips/1", "open/1", "price", "my/price/tea"]

    @shop.skill
    async def visit(ctx):
        return {key: await try_everything(board_of(ctx, name), key) for key in keys}

    @bank.skill
    async def own(ctx):
        for key in keys:
            await board_of(ctx, name).put(key, [0])
        return [await try_everything(board_of(ctx, name), keys[1]), await ctx.delegate(visit)]

    async with open_office(shop, bank, boards={name: rules}) as office:
        run = await office.client.run(own)
        untouched = await office.read("entry", run.id if name == "run" else name, "price/tea")
    everything = "get wait put append lock list"
    assert output_of(run) == [
        everything,
        {
            "price/tea": "get wait list",
            "price/secret/tea": "",
            "tips/1": "put append lock",
            **dict.fromkeys(keys[3:], everything),
        },
    ]
    assert (untouched["version"], untouched["value"]) == (1, [0])


@on_both
@in_virtual_time
async def test_an_empty_prefix_covers_one_whole_board_and_an_empty_list_allows_nobody(shop, name):
    @shop.skill
    async def work(ctx):
        return [await caught(board_of(ctx, each).get("key")) for each in ("depot", "run", "yard")]

    async with open_office(shop, boards={name: {"": {"read": []}}}) as office:
        results = output_of(await office.client.run(work))
    assert results == ["forbidden" if each == name else None for each in ("depot", "run", "yard")]


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("depot", '[boards.depot."a/"]'),
        ("run", '[boards.run."a/"]'),
        ("eu.stock", '[boards."eu.stock"."a/"]'),
    ],
)
@in_virtual_time
async def test_a_refusal_names_the_table_to_change_as_the_file_spells_it(shop, name, table):
    @shop.skill
    async def work(ctx):
        await board_of(ctx, name).put("a/b", 1)

    async with open_office(shop, boards={name: {"a/": {"write": ["bank"]}}}) as office:
        error = (await office.client.run(work)).error
    assert (error.code, error.message) == (Forbidden.code, "shop may not write the board key 'a/b'.")
    assert f"write under {table}" in error.suggestion


@on_both
@in_virtual_time
async def test_a_value_that_does_not_fit_its_schemas_is_refused_and_the_error_says_where(shop, name):
    @shop.skill
    async def work(ctx):
        board = board_of(ctx, name)
        await board.put("price/tea", {"euros": 19.99})
        await board.put("other", "anything")
        error = await error_of(board.put("price/tea", {"euros": -1}))
        assert (type(error), error.field) == (InvalidInput, "euros")
        assert "'price/tea'" in error.message
        assert f'[boards.{name}."price/"]' in error.suggestion
        wrong = [{}, None, {"euros": 1.001}, {"euros": 1, "more": 2}]
        return [
            [await caught(board.put("price/tea", value)) for value in wrong],
            (await board.get("price/tea")).version,
        ]

    rules = {"price/": {"schema": PRICE}, "price/t": {"schema": {"maxProperties": 1}}}
    async with open_office(shop, boards={name: rules}) as office:
        assert output_of(await office.client.run(work)) == [["invalid_input"] * 4, 1]


@in_virtual_time
async def test_an_operator_is_bound_by_a_schema_and_by_no_list_of_agents(shop):
    @shop.skill
    async def work(ctx):
        pass

    async with open_office(
        shop, boards={"depot": {"": {"schema": PRICE, "read": [], "write": []}}}
    ) as office:
        with pytest.raises(InvalidInput, match="does not fit its schema"):
            await office.put("depot", "tea", {})
        await office.put("depot", "tea", {"euros": 2})
        assert (await office.read("entry", "depot", "tea"))["version"] == 1


@in_virtual_time
async def test_an_appended_item_is_checked_as_an_item_of_the_list(shop):
    @shop.skill
    async def work(ctx):
        tries = [("list", {"euros": 1}), ("list", {}), ("list", [{"euros": 1}]), ("one", {"euros": 1})]
        return [await caught(ctx.board.append(key, item)) for key, item in tries]

    prices = {"type": "array", "items": {"$ref": "#/$defs/price"}, "$defs": {"price": PRICE}, "minItems": 2}
    async with open_office(
        shop, boards={"run": {"list": {"schema": prices}, "one": {"schema": PRICE}}}
    ) as office:
        assert output_of(await office.client.run(work)) == [None, *["invalid_input"] * 3]


@pytest.mark.parametrize(
    "schema",
    [
        {"maxItems": 1},
        {"uniqueItems": True},
        {"enum": [[1], [2]]},
        {"const": [1]},
        {"not": {"minItems": 2}},
        {"if": {"minItems": 2}, "then": {"items": {"type": "string"}}},
        {"anyOf": [{"maxItems": 1}]},
    ],
    ids=lambda schema: next(iter(schema)),
)
@in_virtual_time
async def test_appends_cannot_add_up_to_a_list_that_its_schema_forbids(shop, schema):
    @shop.skill
    async def work(ctx):
        await ctx.board.put("list", [1])
        await ctx.board.append("list", 1)

    async with open_office(shop, boards={"run": {"": {"schema": schema}}}) as office:
        run = await office.client.run(work)
        assert (await office.read("entry", run.id, "list"))["value"] == [1]
    assert "about the whole list" in run.error.message


@in_virtual_time
async def test_a_schema_that_cannot_be_applied_lets_nothing_through(shop):
    @shop.skill
    async def work(ctx):
        await ctx.board.put("key", 1)

    async with open_office(shop, boards={"run": {"": {"schema": {"$ref": "#/$defs/gone"}}}}) as office:
        assert "cannot be checked" in (await office.client.run(work)).error.message


@in_virtual_time
async def test_new_rules_bind_an_open_runs_next_call_and_leave_its_past_alone(shop):
    @shop.skill
    async def work(ctx):
        before = await ctx.shared("depot").put("key", 1)
        await ctx.ask("Go on?")
        return [before.version, await caught(ctx.shared("depot").put("key", 2))]

    async with open_office(shop) as office:
        run = await office.client.run(work)
        await office.restart(boards={"depot": {"": {"write": []}}})
        await office.client.answer(*await office.client.inbox(), "yes")
        assert output_of(await office.client.wait(run)) == [1, "forbidden"]


async def test_a_schema_is_given_inline_or_as_a_file_beside_the_config(shop, tmp_path):
    @shop.skill
    async def work(ctx):
        board = ctx.shared("depot")
        tries = [("file", {"euros": 0.07}), ("file", {}), ("inline", 0.07), ("inline", 0.075)]
        return [await caught(board.put(key, value)) == "invalid_input" for key, value in tries]

    (tmp_path / "price.json").write_text(json.dumps(PRICE))
    (tmp_path / "tallyward.toml").write_text(
        '[boards.depot.file]\nschema = "price.json"\n[boards.depot.inline]\nschema = { multipleOf = 0.01 }\n'
    )
    async with local(shop, config=tmp_path / "tallyward.toml") as client:
        assert output_of(await client.run(work)) == [False, True, False, True]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("boards = 3", ["boards must be a table"]),
        ("[boards]\ndepot = 3", ["boards.depot must be a table"]),
        ('[boards.depot]\nread = ["shop"]', ["boards.depot.read needs a prefix"]),
        ('[boards.depot]\nschema = { type = "object" }', ["boards.depot.schema", "needs a prefix"]),
        ('[boards.r1."a"]', ["boards.r1", "a run's own board"]),
        ('[boards.""."a"]', ['boards.""', "one line"]),
        ('[boards.depot."a/"]\nwrites = []', ['boards.depot."a/".writes', "Did you mean", "write"]),
        ('[boards.depot."a/"]\nread = "shop"', ['boards.depot."a/".read must be a list of names']),
        ('[boards.depot."a/"]\nwrite = [1]', ['boards.depot."a/".write must be a list of names']),
        ("[boards.run.a]\nmqtt = true", ["boards.run.a.mqtt is for named boards"]),
        ("[boards.depot.a]\nschema = 3", ["boards.depot.a.schema must be a JSON Schema"]),
        ('[boards.depot.a]\nschema = "gone.json"', ["boards.depot.a.schema", "gone.json"]),
        ('[boards.depot.a]\nschema = "."', ["boards.depot.a.schema"]),
        ('[boards.depot.a]\nschema = "broken.json"', ["boards.depot.a.schema", "broken.json"]),
        ('[boards.depot.a]\nschema = "list.json"', ["boards.depot.a.schema is not a JSON Schema"]),
        ('[boards.depot.a]\nschema = { type = "text" }', ["boards.depot.a.schema is not a JSON Schema"]),
        ('[boards.depot.a]\nschema = { pattern = "(" }', ["boards.depot.a.schema is not a JSON Schema"]),
        ("[boards.depot.a]\nschema = { maximum = inf }", ["boards.depot.a.schema"]),
    ],
    ids=lambda value: value.replace("\n", " ") if isinstance(value, str) else "",
)
def test_a_mistake_in_a_boards_table_is_named_with_its_key(tmp_path, text, words):
    (tmp_path / "broken.json").write_text("{")
    (tmp_path / "list.json").write_text("[]")
    (tmp_path / "tallyward.toml").write_text(text)
    with pytest.raises(InvalidInput) as raised:
        load_config(tmp_path / "tallyward.toml")
    for each in ["tallyward.toml", *words]:
        assert each in str(raised.value)
