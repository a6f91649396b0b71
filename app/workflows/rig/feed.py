"""Hands frames, or pairs, from a camera's thread to any number of readers."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from uncomb.app.workflows.faults import explain
from uncomb.models.errors import UncombError

T = TypeVar("T")
BACKLOG_BYTES = 512 << 20
_READER_GONE_S = 3.0  # Far longer than the gap between any page's refreshes.
_FAULT_SHOWN_S = 30.0  # Long enough for someone to read a passing fault.


class BacklogError(UncombError):
    """A subscriber fell so far behind that its stream was ended rather than thinned."""


class FeedError(UncombError):
    """A stream was ended because a fault lost one of its items."""


@dataclass(frozen=True, eq=False)
class _Listener(Generic[T]):
    on_item: Callable[[T], object]
    on_error: Callable[[Exception], object] | None
    reads: bool


class Feed(Generic[T]):
    """A stream of items, such as frames. `size_of` gives an item's size in bytes."""

    def __init__(self, size_of: Callable[[T], int]) -> None:
        self._size_of = size_of
        self._changed = threading.Condition()
        self._newest: T | None = None
        self._listeners: tuple[_Listener[T], ...] = ()
        self._waiters = 0
        self._read_s = time.perf_counter()
        self._listener_fault = "", -math.inf

    def has_readers(self) -> bool:
        """Tells whether anyone listens or waits, or has looked in the last few seconds."""
        is_read = self._waiters > 0 or any(listener.reads for listener in self._listeners)
        return is_read or time.perf_counter() - self._read_s < _READER_GONE_S

    def listener_fault(self, within_s: float = _FAULT_SHOWN_S) -> str:
        """Returns a sentence on the last listener to fail, or "" if none did in the last `within_s`."""
        message, failed_s = self._listener_fault
        return message if time.perf_counter() - failed_s < within_s else ""

    def newest(self) -> T | None:
        """Returns the newest item without waiting. It may be old: check its age and generation."""
        self._read_s = time.perf_counter()
        return self._newest

    def wait_newer(self, than: T | None, timeout_s: float) -> T | None:
        """Returns the newest item as soon as that is not `than`, or None if the time runs out."""
        return self.wait_for(lambda item: item is not than, timeout_s)

    def wait_for(self, wanted: Callable[[T], bool], timeout_s: float) -> T | None:
        """Returns the newest item as soon as it is `wanted`, or None if the time runs out."""

        def has_come() -> bool:
            return (item := self.newest()) is not None and wanted(item)

        with self._changed:
            self._waiters += 1
            try:
                found = self._changed.wait_for(has_come, timeout_s)
            finally:
                self._waiters -= 1
            return self._newest if found else None

    def subscribe(self, backlog_bytes: int = BACKLOG_BYTES) -> "Subscription[T]":
        """Queues every item from now on, in order. Close the result, or use it in a `with`."""
        return Subscription(self, self._size_of, backlog_bytes)

    def listen(
        self,
        listener: Callable[[T], object],
        reads: bool = True,
        on_error: Callable[[Exception], object] | None = None,
    ) -> Callable[[], None]:
        """Calls `listener` with each item, and returns a function that ends the calls.

        Args:
            listener: Runs on the camera's thread, so it must be brief. If it raises, the camera and the
                other listeners go on, `listener_fault` says why, and it still gets the next item.
            reads: Whether it counts for `has_readers`.
            on_error: Gets the exception whenever an item was lost to this listener, by its own fault or
                by one upstream. A listener that fills another feed gives that feed's `report_loss`.
        """
        entry = _Listener(listener, on_error, reads)

        def forget() -> None:
            with self._changed:
                self._listeners = tuple(other for other in self._listeners if other is not entry)

        with self._changed:
            self._listeners += (entry,)
        return forget

    def publish(self, item: T) -> None:
        """Hands an item to every reader. No listener's exception reaches the caller."""
        with self._changed:
            self._newest = item
            self._changed.notify_all()
        for listener in self._listeners:
            try:
                listener.on_item(item)
            except Exception as error:
                self._note_fault(error)
                self._notify_loss(listener, error)

    def report_loss(self, error: Exception) -> None:
        """Tells every listener that `error` kept an item from being published, which ends subscriptions."""
        for listener in self._listeners:
            self._notify_loss(listener, error)

    def _notify_loss(self, listener: _Listener[T], error: Exception) -> None:
        try:
            if listener.on_error:
                listener.on_error(error)
        except Exception as second_error:
            self._note_fault(second_error)

    def _note_fault(self, error: Exception) -> None:
        self._listener_fault = (
            f"A frame arrived but could not be handled. {explain(error)}",
            time.perf_counter(),
        )


class Subscription(Generic[T]):
    """A queue of a feed's items that has no gaps: it ends with an error rather than skip one."""

    def __init__(self, feed: Feed[T], size_of: Callable[[T], int], backlog_bytes: int) -> None:
        self._size_of, self._free_bytes = size_of, backlog_bytes
        self._items: deque[T] = deque()
        self._changed = threading.Condition()
        self._error: UncombError | None = None
        self._forget = feed.listen(self._put, on_error=lambda error: self._end(FeedError(explain(error))))

    def get(self, timeout_s: float) -> T | None:
        """Returns the oldest item not yet taken, or None if none comes in time.

        Once an item is lost it gives all that came before, then raises BacklogError or FeedError.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._error, timeout_s)
            if self._items:
                self._free_bytes += self._size_of(self._items[0])
                return self._items.popleft()
            if self._error:
                raise self._error
            return None

    def close(self) -> None:
        """Stops queueing items. What is already queued can still be read."""
        self._forget()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _put(self, item: T) -> None:
        with self._changed:
            if self._error:
                return
            if self._size_of(item) > self._free_bytes:
                remedy = "lower the frame rate or use a faster disk"
                self._end(BacklogError(f"Frames came faster than they were handled: {remedy}."))
                return
            self._free_bytes -= self._size_of(item)
            self._items.append(item)
            self._changed.notify()

    def _end(self, error: UncombError) -> None:
        with self._changed:
            self._error = self._error or error
            self._changed.notify()
