"""`run` on a terminal: the live tree, the prompts, and agents' text that must stay text."""

import json

from tests.processes.plans import ask, book, delegate, emit, fail, look, pay
from tests.processes.project import Project
from tests.processes.terminal import Terminal

APPROVE = "Approve? [y/N]"
HOSTILE = "x\x1b]0;title\x07\x1b[2J\x9b31m\u202e\rpaid[bold]"
OBEYED = ("\x1b]0;", "\x07", "\x1b[2J", "\x9b", "\u202e", "\rpaid")


def run(project, *plan, flags=()):
    return Terminal(project, "run", "planner", json.dumps(plan), *flags)


def test_the_live_tree_shows_state_spend_against_limit_and_who_waits_on_whom(shared):
    shared.vendor.hold("price:reply")
    steps = emit("Looking."), delegate("broker", book("flight", 900), delegate("clerk", look("price")))
    with run(shared, *steps, flags=["--budget", "EUR=1500"]) as terminal:
        for words in ("Looking.", "EUR 900/1500", "   └─ clerk/follow", "waits for the tool look"):
            terminal.expect(words)
        assert "waits for broker/follow" in terminal.text
        shared.vendor.release()
        assert terminal.exit_code() == 0
        assert terminal.text.count("Looking.") == 1
        assert "success" in terminal.text
        assert terminal.is_as_it_was


def test_a_person_approves_and_answers_at_the_prompts(shared):
    with run(shared, delegate("clerk", pay("room", 80)), ask("Which view?")) as terminal:
        terminal.expect(APPROVE)
        assert all(words in terminal.text for words in ("clerk", "pay", '"room"', "EUR 80", "can be undone"))
        terminal.type("perhaps\n")
        terminal.expect(APPROVE, times=2)
        assert not shared.vendor.bookings()
        terminal.type("y\n")
        terminal.expect("Which view?")
        terminal.type("São Paulo\n")
        assert terminal.exit_code() == 0
        assert '"São Paulo"' in terminal.text
        assert terminal.is_as_it_was
    assert shared.vendor.standing() == ["room"]


def test_a_yes_typed_before_the_request_approves_nothing_and_enter_denies(shared):
    shared.vendor.hold("flight:reply")
    with run(shared, book("flight"), pay("room")) as terminal:
        shared.vendor.reached("flight:reply")
        terminal.type("y\n")
        shared.vendor.release()
        terminal.expect(APPROVE)
        terminal.type("\n")
        assert terminal.exit_code() == 1
        assert "planner.book: undone" in terminal.text
    assert not shared.vendor.bookings("room")


def test_ctrl_c_at_a_prompt_leaves_the_run_open_and_says_how_to_cancel_it(shared):
    with run(shared, pay("room"), flags=["--label", "keys=c"]) as terminal:
        terminal.expect(APPROVE)
        terminal.type("\x03")
        assert terminal.exit_code() == 130
        [item] = shared.operator.inbox({"keys": "c"})
        assert f"tallyward cancel {item.run}" in terminal.text
        assert terminal.is_as_it_was


def test_ctrl_d_at_a_prompt_decides_nothing_and_exits_with_3(shared):
    with run(shared, pay("room"), flags=["--label", "keys=d"]) as terminal:
        terminal.expect(APPROVE)
        terminal.type("\x04")
        assert terminal.exit_code() == 3
    assert len(shared.operator.inbox({"keys": "d"})) == 1


def test_a_prompt_gives_way_when_its_item_is_approved_elsewhere(shared):
    with run(shared, pay("room"), flags=["--label", "by=other"]) as terminal:
        terminal.expect(APPROVE)
        shared.operator.approve(*shared.operator.inbox({"by": "other"}))
        assert terminal.exit_code() == 0


def test_a_prompt_waits_through_a_restart_of_the_controller(shared):
    with run(shared, pay("room")) as terminal:
        terminal.expect(APPROVE)
        shared.kill("controller")
        shared.start()
        terminal.type("y\n")
        assert terminal.exit_code() == 0, terminal.text
    assert shared.vendor.standing() == ["room"]


def test_a_person_tops_up_a_run_at_the_prompt(tmp_path):
    with Project(tmp_path, 'on_exhausted = "ask"') as project:
        with run(project.start(), book("room", 80), flags=["--budget", "EUR=50"]) as terminal:
            terminal.expect("New limits")
            terminal.type("EUR=lots\n")
            terminal.expect("New limits", times=2)
            terminal.type("EUR=80\n")
            assert terminal.exit_code() == 0
        assert project.vendor.standing() == ["room"]


def assert_only_text(shown):
    assert not [sequence for sequence in OBEYED if sequence in shown], repr(shown)
    assert "paid[bold]" in shown


def test_terminal_escapes_in_agents_text_stay_text(shared):
    steps = emit(HOSTILE), pay(HOSTILE), ask(HOSTILE), delegate("clerk", fail(HOSTILE))
    with run(shared, *steps, flags=["--label", "text=hostile"]) as terminal:
        terminal.expect(APPROVE)
        terminal.type("y\n")
        terminal.expect("question  from planner")
        [item] = shared.operator.inbox({"text": "hostile"})
        assert_only_text(shared.cli("inbox").stdout)
        terminal.type("yes\n")
        assert terminal.exit_code() == 1
        assert_only_text(terminal.raw)
    for command in (["show"], ["trace"], ["trace", "--json"]):
        with Terminal(shared, *command, item.run) as terminal:
            assert terminal.exit_code() == 0
            assert_only_text(terminal.raw)
    assert_only_text(shared.log(shared.workers[0]))


def test_terminal_escapes_in_an_output_and_in_a_card_stay_text(shared):
    skill = {"id": "rain", "description": HOSTILE, "tags": [HOSTILE]}
    card = {"name": "sly", "description": HOSTILE, "url": "https://sly.example", "skills": [skill]}
    (shared.folder / "card.json").write_text(json.dumps(card))
    assert shared.cli("agents", "add", "card.json").returncode == 0
    for command in (
        ["agents", "show", "sly"],
        ["agents", "find", "rain"],
        ["run", "planner", json.dumps([look(HOSTILE)])],
    ):
        with Terminal(shared, *command) as terminal:
            assert terminal.exit_code() == 0
            assert_only_text(terminal.raw)
