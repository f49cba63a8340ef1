"""Code that no longer follows its record parks its task. Nothing acts, and nothing is undone."""

import asyncio
from contextlib import suppress

import pytest

from tallyward import Risk
from tests.rules.helpers import Vendor, ended, item, output_of, serving, states, unloaded


async def original(ctx, book):
    await book(ctx, "flight")
    await book(ctx, "hotel")
    return await ctx.ask("Happy?")


async def other_arguments(ctx, book):
    await book(ctx, "flight")
    await book(ctx, "suite")


async def new_step_first(ctx, book):
    await book(ctx, "insurance")
    await original(ctx, book)


async def returns_early(ctx, book):
    await book(ctx, "flight")


async def raises(ctx, book):
    await book(ctx, "flight")
    raise NameError("a bad deploy")


async def tries_to_catch_it(ctx, book):
    with suppress(BaseException):
        await book(ctx, "suite")
    await book(ctx, "consolation")


async def new_step_beside_half_the_old(ctx, book):
    await asyncio.gather(book(ctx, "insurance"), book(ctx, "flight"))


class Deployed:
    """The agent's one skill, whose code can be swapped while it waits."""

    def __init__(self, agent, vendor, code=original):
        self.code = code

        @agent.skill
        async def trip(ctx):
            return await self.code(ctx, vendor.book)

    async def swap_during_a_run(self, client, code):
        run = await client.start("shop")
        question = await unloaded(client, await item(client, "question"))
        self.code = code
        await client.answer(question, "yes")
        return await client.wait(run)


@pytest.mark.parametrize(
    "code",
    [other_arguments, new_step_first, returns_early, raises, tries_to_catch_it, new_step_beside_half_the_old],
)
async def test_another_path_parks_the_task_and_the_old_code_finishes_it(shop, code):
    vendor = Vendor(shop)
    deployed = Deployed(shop, vendor)
    async with serving(shop, unload_after="50ms") as client:
        run = await deployed.swap_during_a_run(client, code)
        diverged = await item(client, "diverged")
        assert (run.state, states(run)) == ("waiting", {"flight": "standing", "hotel": "standing"})
        assert ("call book" in diverged.text, "version 1" in diverged.text) == (True, True)
        deployed.code = original
        await client.resume(run)
        assert (output_of(await client.wait(run)), await client.inbox()) == ("yes", [])
    assert vendor.log == ["book flight", "book hotel"]


async def test_a_parked_task_parks_again_if_nothing_was_mended_and_a_cancel_undoes_it(shop):
    vendor = Vendor(shop)
    deployed = Deployed(shop, vendor)
    async with serving(shop, unload_after="50ms") as client:
        run = await deployed.swap_during_a_run(client, raises)
        first = await item(client, "diverged")
        await client.resume(run)
        assert (await item(client, "diverged")).id != first.id
        await client.cancel(run)
        assert ((await ended(client, run)).stop, await client.inbox()) == ("canceled", [])
    assert vendor.log[2:] == ["undo hotel", "undo flight"]


async def test_new_code_that_only_goes_further_is_no_divergence(shop):
    async def longer(ctx, book):
        await original(ctx, book)
        return await book(ctx, "car")

    deployed = Deployed(shop, Vendor(shop))
    async with serving(shop, unload_after="50ms") as client:
        assert output_of(await deployed.swap_during_a_run(client, longer)) == "car"


async def test_a_step_is_known_by_its_arguments_and_not_by_its_position(shop):
    async def reordered(ctx, book):
        hotel, flight = await asyncio.gather(book(ctx, price=0, thing="hotel"), book(ctx, "flight"))
        return [hotel, flight, await ctx.ask("Happy?")]

    vendor = Vendor(shop)
    deployed = Deployed(shop, vendor)
    async with serving(shop, unload_after="50ms") as client:
        assert output_of(await deployed.swap_during_a_run(client, reordered)) == ["hotel", "flight", "yes"]
    assert vendor.log == ["book flight", "book hotel"]


async def test_an_approval_for_the_old_arguments_does_not_let_new_code_act(shop):
    vendor = Vendor(shop, Risk.HIGH)
    deployed = Deployed(shop, vendor, lambda ctx, book: book(ctx, "room", 90))
    async with serving(shop, unload_after="50ms") as client:
        await client.start("shop")
        approval = await unloaded(client, await item(client, "approval"))
        deployed.code = lambda ctx, book: book(ctx, "room", 900)
        await client.approve(approval)
        await item(client, "diverged")
    assert vendor.log == []


async def test_a_recorded_result_that_new_types_cannot_read_parks_the_task(shop):
    vendor, kinds = Vendor(shop), [str]

    @shop.skill
    async def take(ctx):
        return await vendor.book(ctx, "room")

    @shop.skill
    async def work(ctx):
        await ctx.delegate(take, returns=kinds[-1])
        await ctx.ask("Happy?")

    async with serving(shop, unload_after="50ms") as client:
        run = await client.start(work)
        question = await unloaded(client, await item(client, "question"))
        kinds.append(int)
        await client.answer(question, "yes")
        assert ((await client.wait(run)).state, vendor.log) == ("waiting", ["book room"])


async def test_new_code_that_fails_on_the_last_recorded_result_undoes_nothing(shop):
    vendor, deployed = Vendor(shop), []

    @shop.skill
    async def work(ctx):
        question = asyncio.create_task(ctx.ask("Happy?"))
        await asyncio.sleep(0)
        await vendor.book(ctx, "room")
        if deployed:
            raise NameError("a bad deploy")
        await question

    async with serving(shop, unload_after="50ms") as client:
        run = await client.start(work)
        question = await unloaded(client, await item(client, "question"))
        deployed.append(True)
        await client.answer(question, "yes")
        assert ((await client.wait(run)).state, vendor.log) == ("waiting", ["book room"])
