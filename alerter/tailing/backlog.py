"""The queue of logs that have unread bytes, and the limit on bytes that the daemon has yet to consume.

Bytes are in flight from when they are emitted until the daemon has consumed them. Large reads pause at a quarter of the
limit, which leaves room for new lines of live logs and keeps the queue ahead of them short.
"""

from alerter.tailing.follower import Follower

SMALL_READ_BYTES = 64 * 1024  # from a log that was caught up: more than a stdout buffer
LARGE_READ_BYTES = 256 * 1024  # from a log that is behind
MAX_IN_FLIGHT_BYTES = 4 * 1024 * 1024


class Backlog:
    def __init__(self) -> None:
        self.sent = 0  # bytes; written only by the root's thread
        self.consumed = 0  # bytes; written only by the daemon's thread
        self._queues: tuple[dict[Follower, None], dict[Follower, None]] = ({}, {})  # new content, history
        self._served = 0

    def __bool__(self) -> bool:
        return any(self._queues)

    def __contains__(self, follower: Follower) -> bool:
        return follower in self._queues[0] or follower in self._queues[1]

    @property
    def unread(self) -> int:
        return sum(follower.unread for queue in self._queues for follower in queue)

    @property
    def is_ready(self) -> bool:
        """True if a log is waiting and there is room for a large read."""
        return bool(self) and self.sent - self.consumed < MAX_IN_FLIGHT_BYTES // 4

    def small_read_limit(self, follower: Follower) -> int:
        """How many bytes may be read from a log without going through the queue."""
        return 0 if follower.in_history or self.sent - self.consumed >= MAX_IN_FLIGHT_BYTES else SMALL_READ_BYTES

    def add(self, follower: Follower) -> None:
        self._queues[follower.in_history][follower] = None

    def discard(self, follower: Follower) -> None:
        for queue in self._queues:
            queue.pop(follower, None)

    def pop(self) -> Follower:
        """Alternates between new content and history, so that neither can starve the other."""
        self._served = 1 - self._served
        queue = self._queues[self._served] or self._queues[1 - self._served]
        follower = next(iter(queue))
        del queue[follower]
        return follower
