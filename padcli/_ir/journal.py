"""The undo log of a model."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from google.protobuf.message import Message


class Journal:
    """Holds the inverse of each edit while a transaction is open, and costs nothing otherwise."""

    def __init__(self) -> None:
        self._inverses: list[tuple[Callable[..., object], tuple[Any, ...]]] = []
        self._is_recording = False

    @contextlib.contextmanager
    def transaction(self) -> Iterator[int]:
        """Yields a mark for `roll_back`. Transactions nest, and edits stay unless rolled back."""
        was_recording, self._is_recording = self._is_recording, True
        try:
            yield self.mark()
        finally:
            self._is_recording = was_recording
            if not was_recording:
                self._inverses.clear()

    @contextlib.contextmanager
    def trial(self) -> Iterator[None]:
        """A transaction that is always rolled back."""
        with self.transaction() as start:
            try:
                yield
            finally:
                self.roll_back(start)

    def mark(self) -> int:
        assert self._is_recording, "only a transaction can be rolled back"
        return len(self._inverses)

    def roll_back(self, mark: int) -> None:
        self._is_recording = False  # an inverse may be an ordinary edit
        while len(self._inverses) > mark:
            inverse, arguments = self._inverses.pop()
            inverse(*arguments)
        self._is_recording = True

    def record(self, inverse: Callable[..., object], *arguments: Any) -> None:
        if self._is_recording:
            self._inverses.append((inverse, arguments))

    def set(self, owner: object, name: str, value: object) -> None:
        self.record(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def put(self, mapping: dict[Any, Any], key: object, value: object) -> None:
        if key in mapping:
            self.record(mapping.__setitem__, key, mapping[key])
        else:
            self.record(mapping.pop, key)
        mapping[key] = value

    def save(self, message: Message) -> None:
        """Call it before editing a small message in place."""
        if self._is_recording:
            self.record(message.ParseFromString, message.SerializeToString())
