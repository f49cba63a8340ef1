"""A cluster with the test agents and their vendor, and the waits that tests share."""

import json
import resource
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from tests.processes.cluster import PATIENCE, Cluster, eventually, kill
from tests.processes.plans import APPS, delegate, look, sleep
from tests.processes.vendor import Vendor


class Project(Cluster):
    def __init__(self, folder, config=""):
        super().__init__(folder, config)
        self.vendor = Vendor(self.folder)
        self.controller, self.workers = None, []

    def start(self, workers=1, apps=APPS, env=None):
        """Start a controller unless one is running, and as many workers as are missing."""
        starting = []
        if not self.controller or self.controller.poll() is not None:
            self.controller = self.spawn("controller")
            starting.append(self.controller)
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < workers:
            self.workers.append(self.spawn("worker", *apps, env=env))
            starting.append(self.workers[-1])
        for process in starting:
            self.ready(process)
        return self

    def kill(self, victim):
        """`kill -9` the `controller`, the `workers` or `everything`."""
        victims = {"controller": [self.controller], "workers": self.workers}
        kill(*victims.get(victim, [self.controller, *self.workers]))

    def worker(self, pid):
        return next(worker for worker in self.workers if worker.pid == pid)

    def begin(self, *plan, **options):
        return self.operator.start("planner", plan, **options)

    def until(self, run, condition):
        """The run, once `condition` holds for it."""
        seen = [run]

        def holds():
            seen[0] = self.operator.get(run)
            return condition(seen[0])

        try:
            eventually(holds)
        except AssertionError:
            raise AssertionError(f"It never came to that:\n{self.story(run)}\n{seen[0]}") from None
        return seen[0]

    def ended(self, run):
        return self.until(run, lambda run: run.state == "ended")

    def catch_up(self):
        """Send a whole run through the clerk's worker, so that what it had left to do has had its chance."""
        run = self.begin(delegate("clerk", look("afterwards"), sleep(0.1), look("again")))
        assert self.ended(run).stop == "success"

    def items(self, run):
        return [item for item in self.operator.inbox() if item.run == run.id]

    def item(self, run):
        """The one thing for which the run needs a person, once it does."""
        [item] = eventually(lambda: self.items(run))
        return item

    def events(self, run, kind):
        return [event for event in self.operator.events(run) if event.kind == kind]

    def story(self, run):
        return "\n".join(f"{event.task} {event.text}" for event in self.operator.events(run))

    def agent(self, name):
        """What `agents show --json` prints, without the second that a command takes to start."""
        return self.http("GET", f"/agent?name={name}", self.token("token"))[1]

    def token(self, file):
        return (self.home / file).read_text().strip()

    def http(self, method, path, token, body=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        data = json.dumps(body or {"by": "somebody"}).encode() if method == "POST" else None
        request = Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        try:
            reply = build_opener(ProxyHandler({})).open(request, timeout=PATIENCE)
        except HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.status, json.load(reply)


def assert_refused(result, *words):
    """One message that has all these words, exit code 2, and no traceback."""
    said = f"{result.args[3:]} exited with {result.returncode}:\n{result.stdout[:2000]}{result.stderr[:2000]}"
    assert (result.returncode, result.stdout) == (2, ""), said
    assert "Traceback" not in result.stderr, said
    assert result.stderr.count("Error:") == 1, said
    assert len(result.stderr) < 1000, said
    assert all(str(word) in result.stderr for word in words), said


def no_file_beyond(size):
    """A full disk, as the `preexec_fn` of a process."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
