"""Matching beside the executor, so that a slow match never delays the pose."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from rclpy.node import Node

from xview_localizer.localizer import Localizer, Matched
from xview_localizer.sensors.capture import Capture


class MatchWorker:
    """One frame is matched and the newest waits; any between are dropped.

    Everything but `Job.run` happens on the executor's thread, so the tracker needs no lock.
    """

    def __init__(self, node: Node, localizer: Localizer, done: Callable[[Matched], None]) -> None:
        self._node, self._localizer, self._done = node, localizer, done
        self._thread = ThreadPoolExecutor(1, "match")
        self._wake = node.create_guard_condition(self._finish)
        self._running: Future[Matched] | None = None
        self._waiting: Capture | None = None
        self.dropped = 0

    def offer(self, capture: Capture) -> None:
        self.dropped += self._waiting is not None
        self._waiting = capture
        self._start()

    def close(self) -> None:
        self._thread.shutdown()
        self._running = None
        self._node.destroy_guard_condition(self._wake)

    def _start(self) -> None:
        if self._running or not self._waiting:
            return
        capture, self._waiting = self._waiting, None
        if job := self._localizer.job(capture):
            self._running = self._thread.submit(job.run)
            self._running.add_done_callback(lambda _: self._wake.trigger())

    def _finish(self) -> None:
        if not (self._running and self._running.done()):
            return
        finished, self._running = self._running, None
        health = self._localizer.health
        with health.watch("match"):
            matched = finished.result()
            self._localizer.correct(matched.match)
            self._done(matched)
        self._start()
