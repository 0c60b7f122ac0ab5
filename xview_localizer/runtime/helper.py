"""Another process for exporting and building, which hold Python's lock and much memory for long."""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from threading import Lock
from typing import Any

from xview_localizer.errors import ModelError, XviewError

_IDLE_S = 10  # after which the process ends


class Helper:
    def __init__(self) -> None:
        self._lock, self._interrupted = Lock(), False
        self._pool: Any = None

    def run(self, work: Callable[..., None], *arguments: Any) -> None:
        """Any failure, even a crash, is a `ModelError`."""
        import loky

        with self._lock:
            self.raise_if_interrupted()
            # Ctrl-C reaches the whole group of processes, and is this one's to act on.
            deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
            self._pool = loky.get_reusable_executor(1, timeout=_IDLE_S, **deaf)
            done = self._pool.submit(work, *arguments)
        try:
            done.result()
        except KeyboardInterrupt:
            self._pool.shutdown(kill_workers=True)
            raise
        except (XviewError, OSError):
            raise
        except loky.BrokenProcessPool as error:
            self.raise_if_interrupted()
            raise ModelError("its process died, perhaps for want of memory") from error
        except Exception as error:  # Exporters have a type for each way that they fail.
            self.raise_if_interrupted()
            raise ModelError(brief(error)) from error

    def raise_if_interrupted(self) -> None:
        if self._interrupted:
            raise CancelledError

    @contextmanager
    def interrupted(self) -> Iterator[None]:
        """Within this, other threads' `run` ends at once with `CancelledError`."""
        with self._lock:
            self._interrupted = True
            if self._pool:
                self._pool.shutdown(kill_workers=True)
        try:
            yield
        finally:
            self._interrupted = False


def brief(error: BaseException) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__
