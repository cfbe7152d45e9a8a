"""Drives a service's rounds in virtual time."""

import time


class VirtualTime:
    def __init__(self):
        self.now = float(int(time.time()) + 1000)  # later than whatever a test writes without saying when

    def __call__(self):
        return self.now

    def run(self, rounds, seconds):
        until = self.now + seconds
        while self.now < until:
            wait_s = rounds.step()
            while rounds.is_busy:  # on a loaded machine, a turn may be taken for hung
                time.sleep(0.001)
            self.now = min(until, self.now + wait_s + 0.001)
