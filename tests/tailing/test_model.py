"""Random sequences of writes, rotations and restarts, checked against a model of what was written."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from alerter.tailing.reports import Found
from tests.tailing.site import Site

LOG = "train.log"


@dataclass
class Generation:
    text: bytes = b""
    destroyed: bool = False  # its unread content cannot be recovered


class EveryLineOnce(RuleBasedStateMachine):
    @initialize(
        globs=st.sampled_from([["train.log"], ["*.log"], ["*.log*"], ["latest", "**/*"]]),
        banner=st.sampled_from([b"", b"Launching\n", b"Launching\n" * 500]),
    )
    def start(self, globs, banner):
        self.site = Site(Path(tempfile.mkdtemp()))
        self.banner = banner
        self.written = [Generation()]
        self.steps = 0
        self.site.start(*globs)
        self.site.link("latest", LOG)
        self.write(1)
        self.catch_up()

    def teardown(self):
        if hasattr(self, "site"):
            try:
                self.catch_up()
            finally:
                shutil.rmtree(self.site.folder)

    @rule(count=st.sampled_from([1, 1, 3, 400, 6000]))
    def write(self, count):
        text = b"" if self.written[-1].text else self.banner
        text += b"".join(b"step %07d\n" % (self.steps + step) for step in range(count))
        self.steps += count
        self.site.append(LOG, text)
        self.written[-1].text += text

    # A rotated file is found through content that was already read, so it cannot be once that is destroyed.
    @precondition(lambda self: self.has_trail)
    @rule(how=st.sampled_from([Site.rotate, Site.copytruncate]))
    def rotate(self, how):
        how(self.site, LOG)
        self.written.append(Generation())

    @rule(count=st.sampled_from([1, 3, 400]))
    def requeue(self, count):
        self.site.rewrite(LOG, b"")
        self._begin_anew(count)

    @rule(seen_missing=st.booleans(), count=st.sampled_from([1, 400]))
    def delete_and_create(self, seen_missing, count):
        self.site.delete(LOG)
        if seen_missing:
            self.site.turn(after=2)
        self._begin_anew(count)

    @rule()
    def migrate_to_another_inode(self):
        self.site.copy(LOG, ".migrating")
        self.site.move(".migrating", LOG)

    @rule(after=st.sampled_from([0.3, 2]), scan=st.booleans())
    def take_one_turn(self, after, scan):
        if scan:
            self.site.root.rescan()
        self.site.turn(after)

    @rule(count=st.integers(1, 4))
    def consume(self, count):
        self.site.consume(count)

    @rule()
    def kill_and_restart(self):
        self.site.restart()

    @rule()
    def catch_up(self):
        self.site.settle()
        read = self.site.generations(LOG)
        assert all(each.text in read for each in self.written if each.text and not each.destroyed)
        self.has_trail = bool(self.written[-1].text) or self.has_trail

    @invariant()
    def what_was_read_was_written_once_and_in_that_order(self):
        remaining = iter(self.written)
        for text in filter(None, self.site.generations(LOG)):
            assert any(each.text.startswith(text) for each in remaining)

    @invariant()
    def no_other_name_is_taken_for_a_log(self):
        assert [found.path for found in self.site.heard(Found)] == [self.site.path(LOG)]

    def _begin_anew(self, count):
        self.written[-1].destroyed = True
        self.written.append(Generation())
        self.has_trail = False
        self.write(count)


TestEveryLineOnce = EveryLineOnce.TestCase
TestEveryLineOnce.settings = settings(max_examples=120, stateful_step_count=30)
