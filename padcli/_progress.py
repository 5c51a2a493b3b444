"""How long work tells its caller that it is moving."""

from collections.abc import Callable

Progress = Callable[[str, int, int], object]  # what is going on, how much is done, and of what


def no_progress(stage: str, done: int, total: int) -> None:
    pass
