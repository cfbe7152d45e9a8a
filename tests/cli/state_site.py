"""A state directory with a real Notifier behind it, for the commands that read it and leave requests in it."""

import json
import threading
import time
from contextlib import closing, contextmanager

from click.testing import CliRunner

from alerter.cli import main
from alerter.model import Change
from alerter.notify.notifier import Notifier
from alerter.notify.requests import Accept, Request
from alerter.notify.settings import NotifySettings, Route
from alerter.store import Store, requests
from alerter.store.lock import Lock
from tests.notify.timeline import CRITICAL, TIMEOUT_S, Machine, Person

CONFIG = """
state_dir: {state_dir}
sinks:
  team: {{type: slack, webhook_url: "${{A_SECRET_THAT_IS_NOT_SET}}"}}
"""


class Site:
    def __init__(self, folder):
        self.state_dir = folder / "state"
        self.config = folder / "config.yaml"
        self.config.write_text(CONFIG.format(state_dir=self.state_dir))
        self.team = Person()
        self.accepted = []

    def run(self, *arguments):
        return CliRunner().invoke(main, [*arguments, "-c", str(self.config)], catch_exceptions=False)

    def json(self, *arguments):
        return [json.loads(line) for line in self.run(*arguments, "--json").stdout.splitlines()]

    def record(self, kind, *incidents, group=None):
        with self.notifier() as notifier:
            for each in incidents:
                notifier.record(Change(kind, each), time.time(), group=group)

    @contextmanager
    def notifier(self):
        """A daemon's short life: it takes the waiting requests, does what it is told, and delivers."""
        settings = NotifySettings(routes=[Route(to=["team"]), Route(to=["pager"], min_severity=CRITICAL)])
        with closing(Store(self.state_dir)) as store:
            notifier = Notifier(store, {"team": self.team, "pager": Machine()}, settings, lambda: None)
            for file, request in requests.collect(self.state_dir, Request):
                if isinstance(request, Accept):
                    self.accepted.append(request.incident_id)
                else:
                    notifier.handle(request, time.time())
                store.commit()
                file.unlink()
            yield notifier
            notifier.deliver(0, time.time())
            while notifier.wait(TIMEOUT_S):
                notifier.deliver(0, time.time())
            notifier.stop(0)
            store.commit()

    @contextmanager
    def daemon(self):
        lock, stopping = Lock(self.state_dir), threading.Event()

        def serve():
            while not stopping.wait(0.01):
                if requests.collect(self.state_dir, Request):
                    self.record("opened")

        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            lock.release()
