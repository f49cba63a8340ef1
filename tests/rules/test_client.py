"""Starting, following and answering runs from a program."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, date, datetime

import pytest
from pydantic import BaseModel, field_validator

from tallyward import Agent, AgentError, Budget, Conflict, InvalidInput, NoAgent, NotFound, Risk
from tallyward.testing import local
from tests.rules.helpers import Door, Vendor, caught, item, items, output_of, run_once, serving


class Stay(BaseModel):
    city: str
    nights: int = 1

    @field_validator("city")
    @classmethod
    def must_exist(cls, city):
        if city == "Atlantis":
            raise ValueError("it has sunk")
        return city


@pytest.fixture
def vendor(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def book(ctx, stay: Stay):
        await ctx.emit("booking")
        return await vendor.book(ctx, stay.city, 10 * stay.nights)

    return vendor


async def test_a_run_shows_its_output_spend_tasks_and_effects(shop, vendor):
    async with serving(shop) as client:
        run = await client.run("shop/book", Stay(city="Oslo", nights=2), labels={"customer": "c9"})
        assert await client.get(run.id) == await client.wait(run) == run
    assert (run.state, run.stop, run.output, run.error) == ("ended", "success", "Oslo", None)
    assert (run.target, run.labels) == ("shop/book", {"customer": "c9"})
    assert run.spent == {"steps": 1, "cost": 0, "EUR": 20}
    ((task,), (effect,)) = run.tasks, run.effects
    assert (task.state, task.stop, task.spent, task.waiting_on) == ("ended", "success", run.spent, [])
    assert (effect.task, effect.tool, effect.state) == (task.id, "book", "standing")


async def test_start_returns_while_the_run_goes_on(shop, vendor):
    door = vendor.door("book Oslo")
    async with serving(shop) as client:
        run = await client.start("shop", {"city": "Oslo"})
        await door.reached()
        run = await client.get(run)
        assert (run.state, run.stop, run.output) == ("running", None, None)
        assert (run.tasks[0].state, run.tasks[0].waiting_on) == ("running", ["the tool book"])


async def test_a_run_outlives_the_call_that_waited_for_it(shop, vendor):
    door = vendor.door("book Oslo")
    async with serving(shop) as client:
        waiting = asyncio.create_task(client.run("shop", {"city": "Oslo"}, key="k"))
        await door.reached()
        waiting.cancel()
        door.open()
        assert output_of(await client.run("shop", {"city": "Oslo"}, key="k")) == "Oslo"
    assert vendor.log == ["book Oslo"]


async def test_the_same_key_gives_the_same_run_at_once_or_later(shop, vendor):
    stay = {"city": "Oslo", "nights": 2}
    async with serving(shop) as client:
        runs = await asyncio.gather(*(client.run("shop/book", stay, key="order-17") for _ in range(10)))
        runs.append(await client.start("shop", dict(reversed(stay.items())), key="order-17"))
        assert (len({run.id for run in runs}), vendor.log) == (1, ["book Oslo"])
        assert (await client.run("shop", stay, key="order-18")).id != runs[0].id


async def test_the_same_key_with_another_input_conflicts(shop, vendor):
    async with serving(shop) as client:
        run = await client.start("shop", {"city": "Oslo"}, key="order-17")
        with pytest.raises(Conflict, match=run.id):
            await client.start("shop", {"city": "Rome"}, key="order-17")


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"target": "shpo"}, NoAgent, "Did you mean 'shop'"),
        ({"input": {"city": "Oslo", "nights": "two"}}, InvalidInput, "nights"),
        ({"input": None}, InvalidInput, "shop/book"),
        ({"input": object()}, InvalidInput, "JSON"),
        ({"input": {"city": "Oslo", "extra": float("nan")}}, InvalidInput, "JSON"),
        ({"budget": {"steps": 5}}, InvalidInput, r"Budget\(steps=10\)"),
        ({"labels": {"customer": 9}}, InvalidInput, "labels"),
        ({"key": 17}, InvalidInput, "key"),
    ],
    ids=["target", "field", "no input", "not JSON", "NaN", "budget", "labels", "key"],
)
async def test_a_bad_start_is_refused_and_makes_no_run(shop, vendor, arguments, error, text):
    good = {"target": "shop", "input": {"city": "Oslo"}}
    async with serving(shop) as client:
        with pytest.raises(error, match=text):
            await client.start(**good | arguments)
        assert (await client.start(**good)).id == "r1"


@pytest.mark.parametrize("id", ["r99", "r99.i1", "r1.i9", "nonsense", "", "../inbox", "r" + "9" * 40])
async def test_an_unknown_id_is_not_found(shop, vendor, id):
    async with serving(shop) as client:
        await client.run("shop", {"city": "Oslo"})
        for command in (client.get, client.wait, client.cancel, client.pause, client.approve, client.deny):
            with pytest.raises(NotFound):
                await command(id)
        with pytest.raises(NotFound):
            await anext(client.events(id))


async def test_events_follow_a_run_to_its_end_and_can_be_picked_up_anywhere(shop, vendor):
    door, live = vendor.door("book Oslo"), []
    async with serving(shop) as client:
        run = await client.start("shop", {"city": "Oslo"})
        async for event in client.events(run):
            live.append(event)
            if event.kind == "tool_called":
                door.open()
        assert [event async for event in client.events(run)] == live
        assert [event async for event in client.events(run, after=2)] == live[2:]
    assert [event.number for event in live] == list(range(1, len(live) + 1))
    assert (live[0].kind, live[1].data, live[-1].kind) == ("task_started", {"item": "booking"}, "task_ended")


async def test_labels_reach_every_task_and_tool_and_filter_the_inbox(shop):
    @shop.tool(risk=Risk.READ)
    async def whose(ctx):
        return ctx.labels["customer"]

    @shop.skill
    async def child(ctx):
        await ctx.ask(f"{ctx.labels['customer']} {await whose(ctx)}")

    @shop.skill
    async def work(ctx):
        await ctx.delegate(child)

    async with serving(shop) as client:
        for customer in ("c1", "c2"):
            await client.run(work, labels={"customer": customer, "tier": "gold"})

        async def texts(**labels):
            return [each.text for each in await client.inbox(labels=labels)]

        assert await texts() == await texts(tier="gold") == ["c1 c1", "c2 c2"]
        assert await texts(tier="gold", customer="c2") == ["c2 c2"]
        assert await texts(tier="tin", customer="c2") == []


async def test_a_question_stays_open_until_its_answer_fits_and_is_answered_once(shop):
    @shop.skill
    async def work(ctx):
        return (await ctx.ask("When?", returns=date)).isoweekday()

    async with serving(shop) as client:
        run = await client.run(work)
        question = await item(client, "question")
        assert (run.state, question.text, question.answer_schema["format"]) == ("waiting", "When?", "date")
        with pytest.raises(InvalidInput, match="still open"):
            await client.answer(question, "soon")
        with pytest.raises(InvalidInput, match="tallyward answer"):
            await client.approve(question)
        for _ in range(2):
            await client.answer(question, date(2027, 3, 1))
        assert output_of(await client.wait(run)) == 1
        with pytest.raises(Conflict, match="another answer"):
            await client.answer(question, date(2027, 3, 2))


async def test_an_answer_that_only_a_validator_refuses_is_asked_for_again_with_the_reason(shop):
    @shop.skill
    async def work(ctx):
        return (await ctx.ask("Where to?", returns=Stay)).city

    async with serving(shop) as client:
        run = await client.run(work)
        await client.answer(await item(client, "question"), {"city": "Atlantis"})
        again = await item(client, "question")
        assert ("Where to?" in again.text, "it has sunk" in again.text) == (True, True)
        await client.answer(again, {"city": "Oslo"})
        assert output_of(await client.wait(run)) == "Oslo"


async def test_each_of_several_questions_gets_its_own_answer_or_denial(shop):
    @shop.skill
    async def work(ctx):
        return await asyncio.gather(*(caught(ctx.ask("Name?")) for _ in range(3)))

    async with serving(shop) as client:
        run = await client.start(work)
        first, second, third = await items(client, "question", 3)
        await client.answer(third, "Cy")
        await client.deny(second)
        await client.answer(first, "Ana")
        assert output_of(await client.wait(run)) == ["Ana", "denied", "Cy"]


async def test_now_is_the_time_in_utc_and_sleep_lasts_as_long_as_asked(shop):
    @shop.skill
    async def work(ctx):
        before = await ctx.now()
        await ctx.sleep(0.02)
        return [before, (await ctx.now() - before).total_seconds()]

    run = await run_once(work, shop)
    began, slept = datetime.fromisoformat(output_of(run)[0]), run.output[1]
    assert (began.tzinfo, began >= run.started_at, slept >= 0.019) == (UTC, True, True)


async def test_an_input_can_be_left_out_when_the_skill_has_a_default(shop):
    @shop.skill
    async def greet(ctx, name: str = "world"):
        return name

    async with serving(shop) as client:
        assert [output_of(await client.run(greet, name)) for name in (None, "")] == ["world", ""]


async def test_the_lifespans_value_reaches_skills_tools_and_undo_and_is_closed_at_the_end():
    log = []

    @asynccontextmanager
    async def connect():
        yield log
        log.append("closed")

    desk = Agent("desk", lifespan=connect)

    async def erase(ctx, result):
        ctx.deps.append("undo")

    @desk.tool(risk=Risk.REVERSIBLE, undo=erase)
    async def write(ctx):
        ctx.deps.append("tool")

    @desk.skill
    async def work(ctx):
        ctx.deps.append("skill")
        await write(ctx)
        raise RuntimeError

    await run_once(work, desk)
    assert log == ["skill", "tool", "undo", "closed"]


async def test_a_lifespan_that_fails_names_its_agent():
    @asynccontextmanager
    async def connect():
        raise OSError("no database")
        yield

    desk = Agent("desk", lifespan=connect)

    @desk.skill
    async def work(ctx):
        pass

    with pytest.raises(AgentError, match=r"lifespan of desk failed.*no database"):
        await run_once(work, desk)


async def test_local_reads_a_config_file_and_lets_the_tests_own_error_through(shop, tmp_path):
    door = Door()

    @shop.skill
    async def work(ctx):
        await door()

    (config := tmp_path / "tallyward.toml").write_text("[budget]\nsteps = 7\ndepth = 2\n")
    before = asyncio.all_tasks()
    with pytest.raises(KeyError):
        async with local(shop, config=config) as client:
            run = await client.start(work, budget=Budget(depth=1))
            await door.reached()
            raise KeyError
    assert (run.limits["steps"], run.limits["depth"], asyncio.all_tasks()) == (7, 1, before)
