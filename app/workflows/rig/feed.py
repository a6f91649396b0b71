"""Hands frames, or pairs, from a camera's thread to any number of readers."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, Self, TypeVar

from uncomb.models.errors import UncombError

T = TypeVar("T")
BACKLOG_BYTES = 512 << 20
_READER_GONE_S = 3.0


class BacklogError(UncombError):
    """A subscriber fell so far behind that its stream was ended rather than thinned."""


class Feed(Generic[T]):
    def __init__(self, size_of: Callable[[T], int]) -> None:
        self._size_of = size_of
        self._changed = threading.Condition()
        self._newest: T | None = None
        self._listeners: tuple[Callable[[T], None], ...] = ()
        self._reading: set[object] = set()
        self._read_s = time.perf_counter()

    def has_readers(self) -> bool:
        """Whether anyone listens or waits, or has looked in the last few seconds."""
        return bool(self._reading) or time.perf_counter() - self._read_s < _READER_GONE_S

    def newest(self) -> T | None:
        """Never waits. It may be old: check its age and generation."""
        self._read_s = time.perf_counter()
        return self._newest

    def wait_newer(self, than: T | None, timeout_s: float) -> T | None:
        """The newest, as soon as that is not `than`; None if the time runs out."""
        return self.wait_for(lambda item: item is not than, timeout_s)

    def wait_for(self, wanted: Callable[[T], bool], timeout_s: float) -> T | None:
        def has_come() -> bool:
            return (item := self.newest()) is not None and wanted(item)

        with self._changed:
            self._reading.add(has_come)
            try:
                found = self._changed.wait_for(has_come, timeout_s)
            finally:
                self._reading.remove(has_come)
            return self._newest if found else None

    def subscribe(self, backlog_bytes: int = BACKLOG_BYTES) -> "Subscription[T]":
        """Every item from now on, in order. Close it, or use it in a `with`."""
        return Subscription(self, self._size_of, backlog_bytes)

    def listen(self, listener: Callable[[T], None], reads: bool = True) -> Callable[[], None]:
        """Calls `listener` on the camera's thread, so it must be brief. Returns what ends the calls.

        One that only passes items on to another feed does not count among the readers.
        """

        def forget() -> None:
            with self._changed:
                self._listeners = tuple(other for other in self._listeners if other is not listener)
                self._reading.discard(forget)

        with self._changed:
            self._listeners += (listener,)
            if reads:
                self._reading.add(forget)
        return forget

    def publish(self, item: T) -> None:
        with self._changed:
            self._newest = item
            self._changed.notify_all()
        for listener in self._listeners:
            listener(item)


class Subscription(Generic[T]):
    def __init__(self, feed: Feed[T], size_of: Callable[[T], int], backlog_bytes: int) -> None:
        self._size_of, self._room = size_of, backlog_bytes
        self._items: deque[T] = deque()
        self._changed = threading.Condition()
        self._overflowed = False
        self._forget = feed.listen(self._put)

    def get(self, timeout_s: float) -> T | None:
        """The oldest item not yet taken, or None if none comes in time.

        After an overflow it gives all that came before it, then raises BacklogError.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._overflowed, timeout_s)
            if self._items:
                self._room += self._size_of(self._items[0])
                return self._items.popleft()
            if self._overflowed:
                raise BacklogError(
                    "Frames came faster than they were handled: lower the frame rate or use a faster disk."
                )
            return None

    def close(self) -> None:
        """Takes no more. What is already queued can still be read."""
        self._forget()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _put(self, item: T) -> None:
        with self._changed:
            self._overflowed |= self._size_of(item) > self._room
            if not self._overflowed:
                self._room -= self._size_of(item)
                self._items.append(item)
            self._changed.notify()
