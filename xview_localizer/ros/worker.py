"""Matching beside the executor, so that a slow match or a build never delays the pose."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext

from rclpy.node import Node

from xview_localizer.localizer import Localizer, Matched
from xview_localizer.sensors.capture import Capture


class MatchWorker:
    """One frame is matched and the newest waits; any between are dropped.

    Only the matcher's own work leaves the executor's thread, so the tracker needs no lock.
    """

    def __init__(
        self,
        node: Node,
        localizer: Localizer,
        done: Callable[[Matched], None],
        changed: Callable[[], None],
    ) -> None:
        """`changed` is told when `preparing` has."""
        self._node, self._localizer, self._done, self._changed = node, localizer, done, changed
        self._thread, self._runtime = ThreadPoolExecutor(1, "match"), localizer.matcher.runtime
        self._wake = node.create_guard_condition(self._woken)
        self._running: Future[Matched] | None = None
        self._loading: Future[None] | None = None
        self._waiting: Capture | None = None
        self._doing = self.preparing = ""  # the slow step that the networks are at, if any
        self.dropped = 0
        if self._runtime:
            self._runtime.say = self._hear
            self._loading = self._thread.submit(localizer.matcher.warm_up)
            self._loading.add_done_callback(lambda _: self._wake.trigger())
            self._wake.trigger()

    def offer(self, capture: Capture) -> None:
        self.dropped += self._waiting is not None
        self._waiting = capture
        self._start()

    def stop(self) -> None:
        """A build is abandoned, and a match is waited for."""
        with self._runtime.helper.interrupted() if self._runtime else nullcontext():
            self._thread.shutdown(cancel_futures=True)

    def close(self) -> None:
        self.stop()
        self._running = self._loading = None
        self._node.destroy_guard_condition(self._wake)

    def _hear(self, doing: str) -> None:
        if doing:
            self._node.get_logger().info(doing)
        self._doing = doing
        self._wake.trigger()

    def _woken(self) -> None:
        health = self._localizer.health
        if self._loading and self._loading.done():
            loaded, self._loading = self._loading, None
            with health.watch("networks"):
                loaded.result()
        if self._running and self._running.done():
            finished, self._running = self._running, None
            with health.watch("match"):
                self._finish(finished.result())
        preparing = self._doing or ("loading the networks" if self._loading else "")
        if preparing != self.preparing:
            self.preparing = preparing
            self._changed()
        self._start()

    def _start(self) -> None:
        if self._running or self._loading or not self._waiting:
            return
        capture, self._waiting = self._waiting, None
        if job := self._localizer.job(capture):
            self._running = self._thread.submit(job.run)
            self._running.add_done_callback(lambda _: self._wake.trigger())

    def _finish(self, matched: Matched) -> None:
        self._localizer.correct(matched.match)
        self._done(matched)
        # Its faults are left unread, for the match that needs the same tile will meet them too.
        if self._runtime and not self._waiting and (errand := self._localizer.errand(matched)):
            self._thread.submit(errand)
