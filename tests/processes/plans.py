"""The steps of a plan, which is what the agents in `agents.py` take as their input."""

AGENTS = ("planner", "broker", "clerk")


def app(agent):
    return f"tests.processes.agents:{agent}"


APPS = tuple(map(app, AGENTS))


def look(name):
    """A read."""
    return {"do": "look", "name": name}


def write(tool, name, price=1):
    """`book` is idempotent, `order` can be reconciled, `wire` is neither, and `pay` needs approval."""
    return {"do": "write", "tool": tool, "name": name, "price": price}


def book(name, price=1):
    return write("book", name, price)


def pay(name, price=1):
    return write("pay", name, price)


def delegate(agent, *plan, **budget):
    return {"do": "delegate", "agent": agent, "plan": plan, "budget": budget}


def together(*steps):
    """All at once. A step that fails gives its error's code."""
    return {"do": "together", "steps": steps}


def first(need, *delegations):
    return {"do": "first", "need": need, "delegations": delegations}


def insist(step):
    """Ask again for as long as the answer is that nothing happened."""
    return {"do": "insist", "step": step}


def linger(point):
    """Wait in the skill's own code, where the controller sees no step, while the vendor holds `point`."""
    return {"do": "linger", "point": point}


def mark(name):
    """Leave a line at the vendor each time that the skill's code passes here, replays included."""
    return {"do": "mark", "name": name}


def ask(question):
    return {"do": "ask", "question": question}


def emit(item):
    return {"do": "emit", "item": item}


def sleep(seconds):
    return {"do": "sleep", "seconds": seconds}


def fail(message="It went wrong on purpose."):
    return {"do": "fail", "message": message}


def crash(where):
    """`kill -9` the worker from the `skill`, or from a `tool`."""
    return {"do": "crash", "where": where}
