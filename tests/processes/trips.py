"""The runs of the chaos run, and what must be true of each at its end."""

from collections import Counter
from dataclasses import dataclass, field

from tests.processes import plans

CLERK_LIMIT = 12
LEVEL_LIMIT = 14
CONFIG = f"""
unload_after = "200ms"

[budget.level.2]
EUR = {LEVEL_LIMIT}

[agents.clerk]
budget = {{ EUR = {CLERK_LIMIT} }}
"""
STOPS = {
    "plain": "success",
    "crowded": "success",
    "racing": "success",
    "overspending": "budget",
    "failing": "failure",
    "denied": "failure",
    "canceled": "canceled",
}
"""How each kind of trip must end."""


@dataclass
class Trip:
    number: int
    kind: str
    limit: int = 1000
    plan: list = field(default_factory=list)
    payers: dict = field(default_factory=dict)
    """By the name of each booking, the agent and the level that make it."""
    lost_replies: list = field(default_factory=list)
    run: object = None


def make_trip(number, kind, random):
    trip = Trip(number, kind)

    def write(agent, level, price=None, tool=None):
        name = f"{number}/{len(trip.payers)}"
        trip.payers[name] = agent, level
        tool = tool or random.choice(["book", "book", "book", "order", "wire", "pay"])
        trip.lost_replies += [f"{name}:{at}" for at in ("reply", "undo-reply") if random.random() < 0.1]
        return plans.insist(plans.write(tool, name, price or random.randint(1, 3)))

    def clerk(*more, **options):
        return plans.delegate("clerk", plans.look(f"{number}/price"), write("clerk", 2, **options), *more)

    if kind == "crowded":
        # They want more than one of the limits allows, all at once, and some are refused.
        trip.limit = random.choice([10, 1000])
        agents = random.choice([["clerk"], ["clerk", "planner"]])
        middle = [
            plans.together(*(plans.delegate(a, write(a, 2, 4, "book")) for a in (agents * 6)[:6])),
        ]
    elif kind == "racing":
        middle = [plans.first(1, clerk(), clerk(), clerk())]
    else:
        middle = [write("broker", 1), plans.together(clerk(), clerk())]
    if kind == "failing":
        middle.append(clerk(plans.fail()))
    elif kind == "denied":
        middle.append(plans.delegate("clerk", plans.pay(f"{number}/denied")))
    elif kind == "canceled":
        middle.append(plans.ask("Nobody answers this."))
    elif kind == "overspending":
        trip.limit = 20
        middle.append(write("broker", 1, 19))
    trip.plan = [write("planner", 0), plans.delegate("broker", *middle)]
    if kind != "crowded":
        trip.plan.append(write("planner", 0))
    return trip


def violations(trip, lines):
    """Pairs of a promise and how it was broken. `lines` are the trip's own in the vendor's books."""
    run = trip.run
    if run is None or run.state != "ended":
        yield "runs lost", "it is not in the journal" if run is None else f"it is still {run.state}"
        return
    if run.stop != STOPS[trip.kind] and not was_blamed(run):
        yield "wrong endings", f"a {trip.kind} trip ended as {run.stop}: {run.error}"
    if open_tasks := [task.id for task in run.tasks if task.state != "ended"]:
        yield "wrong endings", f"{open_tasks} are still open"
    booked = {line.reference: line for line in lines if line.kind == "book"}
    refunds = Counter({line.key: line.reference for line in lines if line.kind == "refund"}.values())
    for name, count in Counter(line.name for line in booked.values()).items():
        if count > 1:
            yield "effects twice", f"{name} was booked {count} times"
    for reference, count in refunds.items():
        if count > 1:
            yield "effects twice", f"{booked[reference].name} was refunded {count} times"
    yield from _what_stands(trip, {each: line for each, line in booked.items() if each not in refunds})
    yield from _limits(trip, lines)


def was_blamed(run):
    """Workers died under one task so often that it was taken for the cause. Then it must be undone."""
    return run.stop == "failure" and "times in a row" in run.error.message


def _what_stands(trip, standing):
    run = trip.run
    wanted = set(_references(run.output))
    for reference in standing.keys() - wanted:
        yield "effects not undone", f"{standing[reference].name} stands after {run.stop}, and is in no result"
    for reference in wanted - standing.keys():
        yield "effects missing", f"the output names {reference}, which does not stand"
    journaled = {effect.result["reference"] for effect in run.effects if effect.state == "standing"}
    paid = sum(line.price for line in standing.values())
    if journaled != standing.keys() or run.spent["EUR"] != paid:
        yield "journal mismatches", f"it has {run.effects} for EUR {run.spent['EUR']}; the vendor {standing}"
    if unsettled := [effect for effect in run.effects if effect.state not in ("standing", "undone")]:
        yield "effects not undone", f"{unsettled} were never settled"


def _limits(trip, lines):
    """At every moment, by the vendor's books."""
    limits = {"the run": trip.limit, "clerk": CLERK_LIMIT, 2: LEVEL_LIMIT}
    seen, standing, peaks = set(), {}, Counter()
    for line in lines:
        if line.kind == "refund":
            standing.pop(line.reference, None)
        elif line.kind == "book" and line.reference not in seen:
            seen.add(line.reference)
            standing[line.reference] = line
            totals = Counter()
            for each in standing.values():
                totals.update(dict.fromkeys(("the run", *trip.payers.get(each.name, ())), each.price))
            peaks |= totals
    for payer, limit in limits.items():
        if peaks[payer] > limit:
            yield "limits passed", f"EUR {peaks[payer]} stood at once under a limit of {limit} on {payer}"
    tries = sum(line.kind in ("read", "book") for line in lines)
    if tries + len(trip.run.tasks) - 1 > trip.run.spent["steps"]:
        yield "journal mismatches", f"{tries} calls reached the vendor on {trip.run.spent['steps']} steps"
    if any(line.kind == "book" and line.name.endswith("/denied") for line in lines):
        yield "limits passed", "a call that was denied was made"


def _references(output):
    if isinstance(output, dict):
        yield output["reference"]
    elif isinstance(output, list):
        for each in output:
            yield from _references(each)
