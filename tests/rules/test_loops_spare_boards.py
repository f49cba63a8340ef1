"""Healthy work on a board, which is full of calls that never vary."""

import uuid

import pytest

from tests.rules.test_healthy_work import NAMES
from tests.rules.test_loops import REQUESTS, looker, unflagged, wordings


@pytest.mark.parametrize("value", ["flag", "gauge"])
async def test_workers_that_mark_a_shared_resource_busy_and_free(shop, value):
    @shop.skill
    async def job(ctx, n: int):
        async with ctx.board.lock("printer"):
            await ctx.board.put("printer", {"flag": "busy", "gauge": 1}[value])
            await ctx.board.put("printer", {"flag": "idle", "gauge": 0}[value])
        return n * n

    @shop.skill
    async def work(ctx):
        return await ctx.map(job, range(12))

    assert await unflagged(work, shop) == [n * n for n in range(12)]


async def test_a_pipeline_whose_stages_report_their_phase(shop, bank):
    @shop.skill
    async def parse(ctx, document: int):
        await ctx.board.put("phase", "parsing")
        return {"document": document, "words": 100 + document}

    @bank.skill
    async def index(ctx, parsed: dict):
        await ctx.board.put("phase", "indexing")
        return parsed["words"]

    @shop.skill
    async def work(ctx):
        return [await ctx.delegate(index, await ctx.delegate(parse, n)) for n in range(12)]

    await unflagged(work, shop, bank)


@pytest.mark.parametrize("how", ["put", "append", "step"])
async def test_a_supervisor_calls_next_on_a_worker_that_advances_the_board(shop, bank, how):
    @bank.skill
    async def advance(ctx):
        if how == "put":
            entry = await ctx.board.get("count")
            await ctx.board.put("count", entry.value + 1 if entry else 1)
        elif how == "append":
            await ctx.board.append("ids", uuid.UUID(int=ctx.random.getrandbits(128)).hex)
        else:
            await ctx.step("work", lambda: uuid.uuid4().hex)
        return "ok"

    @shop.skill
    async def work(ctx):
        for _ in range(12):
            await ctx.delegate(advance)

    await unflagged(work, shop, bank)


async def test_a_work_queue_on_the_board(shop, bank):
    @bank.skill
    async def take_one(ctx):
        queue = (await ctx.board.get("queue")).value
        if queue:
            await ctx.board.put("queue", queue[1:])
            await ctx.board.put(f"done/{queue[0]}", True)
        return bool(queue)

    @shop.skill
    async def work(ctx):
        await ctx.board.put("queue", NAMES)
        while await ctx.delegate(take_one):
            pass

    await unflagged(work, shop, bank)


@pytest.mark.parametrize("source", ["entries", "step", "stream"])
async def test_the_same_acknowledgement_for_each_new_item(shop, source):
    look, _ = looker(shop)

    @shop.skill
    async def produce(ctx):
        for n in range(12):
            await ctx.emit(n)

    @shop.skill
    async def work(ctx):
        if source == "stream":
            async for _ in (await ctx.spawn(produce)).stream(int):
                await ctx.board.put("status", "working")
            return
        for n in range(12):
            if source == "step":
                await ctx.step("summarise", lambda n=n: f"summary {n}")
                await ctx.board.put("heartbeat", "alive")
            else:
                await ctx.board.put(f"x/{n}", n)
                await ctx.board.entries("x/")
                await look(ctx, "ack")

    await unflagged(work, shop)


async def test_reading_a_setting_for_each_item(shop):
    @shop.skill
    async def work(ctx):
        total = 0
        for n in range(12):
            if not await ctx.board.get("cancelled"):
                total += n
                await ctx.emit(total)

    await unflagged(work, shop)


async def test_a_draft_kept_on_the_board(shop, bank):
    @shop.skill
    async def improve(ctx):
        entry = await ctx.board.get("draft")
        await ctx.board.put("draft", f"{entry.value} We now sell {NAMES[entry.version]} too.")

    @bank.skill
    async def review(ctx):
        return "approve" if (await ctx.board.get("draft")).version > 12 else "revise"

    @shop.skill
    async def work(ctx):
        await ctx.board.put("draft", "Welcome to our shop.")
        while await ctx.delegate(review) == "revise":
            await ctx.delegate(improve)

    await unflagged(work, shop, bank)


async def test_a_negotiation_kept_on_the_board(shop, bank):
    @shop.skill
    async def lower(ctx):
        await ctx.board.put("ask", (await ctx.board.get("ask")).value - 5)

    @bank.skill
    async def bid(ctx):
        mine = (await ctx.board.put("bid", (await ctx.board.get("bid")).value + 5)).value
        return mine >= (await ctx.board.get("ask")).value

    @shop.skill
    async def work(ctx):
        await ctx.board.put("ask", 200)
        await ctx.board.put("bid", 80)
        while not await ctx.delegate(bid):
            await ctx.delegate(lower)

    await unflagged(work, shop, bank)


async def test_a_collector_of_equal_votes(shop):
    @shop.skill
    async def vote(ctx, n: int):
        await ctx.board.put("done", True)

    @shop.skill
    async def work(ctx):
        await ctx.map(vote, range(15))
        for n in range(15):
            await ctx.board.wait("done", after=n)

    await unflagged(work, shop)


async def test_voters_one_after_another(shop):
    @shop.skill
    async def check(ctx, n: int):
        await ctx.board.put("last result", "even" if n % 2 == 0 else "odd")
        return n

    @shop.skill
    async def work(ctx):
        for n in range(12):
            await ctx.delegate(check, n)

    await unflagged(work, shop)


@pytest.mark.parametrize("how", ["spawn", "race"])
async def test_distinct_children_spawned_beside_one_constant_board_call(shop, how):
    @shop.skill
    async def child(ctx, n: int):
        return n

    @shop.skill
    async def work(ctx):
        handles = []
        for n in range(12):
            if how == "spawn":
                await ctx.board.get("cancelled")
                handles.append(await ctx.spawn(child, n))
            else:
                await ctx.wait([await ctx.spawn(child, n), await ctx.spawn(child, -n)], need=1)
                await ctx.board.put("status", "working")
        return [await handle.result() for handle in handles]

    await unflagged(work, shop)


@pytest.mark.parametrize("write", ["put", "append"])
@pytest.mark.parametrize("job", ["a time", "a signal"])
async def test_a_server_that_acknowledges_each_new_job_alike(shop, bank, write, job):
    @bank.skill
    async def serve(ctx):
        for n in range(16):
            await ctx.board.wait("in", after=n)
            if job == "a signal":
                await ctx.step("work", lambda: uuid.uuid4().hex)
            await getattr(ctx.board, write)("out", "ok")

    @shop.skill
    async def work(ctx):
        server = await ctx.spawn(serve)
        for n in range(16):
            await getattr(ctx.board, write)("in", f"2026-05-01T{n:02}:00:00" if job == "a time" else "go")
            await ctx.board.wait("out", after=n)
        await server.result()

    await unflagged(work, shop, bank)


async def test_reviewers_who_all_answer_one_plan_in_much_the_same_words(shop, bank):
    remarks = wordings(REQUESTS)

    @bank.skill
    async def review(ctx, n: int):
        await ctx.board.get("plan")
        await ctx.board.append("remarks", next(remarks))

    @shop.skill
    async def work(ctx):
        await ctx.board.put("plan", "Refund the damaged blender order.")
        await ctx.map(review, range(16))

    await unflagged(work, shop, bank)


async def test_equal_results_logged_beside_a_look_at_a_flag(shop):
    @shop.skill
    async def work(ctx):
        for _ in range(12):
            if not await ctx.board.get("cancelled"):
                await ctx.board.append("results", "spam")

    await unflagged(work, shop)
