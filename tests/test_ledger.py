"""The ledger under random trees, limits and outcomes, against totals that the test keeps for itself."""

from collections import Counter
from decimal import Decimal
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tallyward import Risk, Trust
from tallyward._errors import Failure
from tallyward.controller.kernel import apply, decide
from tallyward.controller.kernel import commands as cmd
from tallyward.controller.kernel import requests as rq
from tallyward.controller.kernel.events import Terms
from tallyward.controller.kernel.state import Space, Step

amounts = st.decimals(0, 6, places=2)
limits = st.dictionaries(st.just("EUR"), st.decimals(0, 15, places=2))
any_one = st.integers(0, 1000)


class Ledger(RuleBasedStateMachine):
    @initialize(run=limits, day=limits, agent=limits, level=limits)
    def start(self, run, day, agent, level):
        self.space, self.ids = Space(day), count()
        self.agent_limits, self.level_limits = agent, level
        self.paid, self.overrun = Counter(), Counter()
        self.submit(cmd.Start("r1", self.order("a", run), Terms("seed", "on-the-loop", "fail", 60)))
        self.run = self.space.runs["r1"]

    def order(self, agent, limits):
        return rq.Order(
            agent, "work", "null", str(next(self.ids)), limits, self.agent_limits, self.level_limits
        )

    def submit(self, command):
        for event in decide(self.space, command, 0):
            apply(self.space, event, 0)
        for task in self.space.tasks.values():
            if task.state == "ready":
                return self.submit(cmd.Deliver(task.id, "worker", "1"))
        return None

    def call(self, pick, request):
        task = self.run.tasks[pick % len(self.run.tasks)]
        self.submit(cmd.MakeCall(task.id, task.attempt, id := str(next(self.ids)), request))
        return task.calls[id]

    def scopes(self, task):
        return [*task.lineage(), ("agent", task.order.agent), ("level", task.level), "day"]

    def accounts(self):
        yield from ((task, task.account) for task in self.run.tasks)
        yield from ((("agent", name), account) for name, account in self.run.agents.items())
        yield from ((("level", level), account) for level, account in self.run.levels.items())
        yield "day", self.space.day(0)

    def running(self):
        return [step for task in self.run.tasks for step in task.unsettled if step.worker]

    @rule(pick=any_one, agent=st.sampled_from("ab"), own=limits)
    def delegate(self, pick, agent, own):
        self.call(pick, rq.Delegate(self.order(agent, own), spawn=True))

    @rule(pick=any_one, price=amounts)
    def ask_for_a_step(self, pick, price):
        step = self.call(pick, rq.UseTool("buy", "{}", Risk.REVERSIBLE, 60, Trust.HIGH, {"EUR": price}))
        assert (step.error is not None) == self.is_beyond_reach(step)

    def is_beyond_reach(self, step):
        accounts, price = dict(self.accounts()), step.request.reserve["EUR"]
        caps = ((self.paid[scope], accounts[scope].limits.get("EUR")) for scope in self.scopes(step.task))
        return bool(price) and any(cap is not None and paid + price > cap for paid, cap in caps)

    @precondition(lambda self: self.running())
    @rule(pick=any_one, how=st.sampled_from(["returns", "refuses", "is cut off"]), real=amounts)
    def end_a_step(self, pick, how, real):
        step = self.running()[pick % len(self.running())]
        reserved = step.request.reserve["EUR"]
        charge = {"returns": real, "refuses": Decimal(0), "is cut off": reserved}[how]
        for scope in self.scopes(step.task):
            self.paid[scope] += charge
            self.overrun[scope] += max(charge - reserved, 0)
        if how == "returns":
            self.submit(cmd.Report(step.task.id, step.id, 1, value="null", settled={"EUR": real}))
        elif how == "refuses":
            self.submit(cmd.Report(step.task.id, step.id, 1, error=Failure("not_done", "No.")))
        else:
            self.submit(cmd.CutOff(step.task.id, step.id))

    @invariant()
    def spent_plus_held_stays_within_every_limit_and_no_hold_leaks(self):
        held = Counter()
        for step in self.running():
            held.update(dict.fromkeys(self.scopes(step.task), step.request.reserve["EUR"]))
        for scope, account in self.accounts():
            assert (account.spent.get("EUR", 0), account.held.get("EUR", 0)) == (
                self.paid[scope],
                held[scope],
            )
            if "EUR" in account.limits:
                assert self.paid[scope] + held[scope] <= account.limits["EUR"] + self.overrun[scope]

    @invariant()
    def a_step_queues_only_behind_holds(self):
        for step in self.space.queued.get("r1", ()):
            assert isinstance(step, Step)
            assert self.running()
            assert not self.is_beyond_reach(step)


TestLedger = Ledger.TestCase
TestLedger.settings = settings(
    max_examples=200, stateful_step_count=40, derandomize=True, database=None, deadline=None
)
