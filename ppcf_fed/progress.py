"""Progress bars on standard error. Long work reports here; the caller decides whether it is shown."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


class _Screen:
    @cached_property
    def display(self) -> "Progress":
        # Imported only for a bar: it takes longer than explaining a patient does.
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        console = Console(stderr=True)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
        )
        return Progress(*columns, console=console, redirect_stdout=False, disable=not console.is_interactive)


_screen: ContextVar[_Screen | None] = ContextVar("screen", default=None)


@contextmanager
def shown(enabled: bool = True) -> Iterator[None]:
    screen = _Screen()
    token = _screen.set(screen if enabled else None)
    try:
        yield
    finally:
        _screen.reset(token)
        if "display" in vars(screen) and screen.display.live.is_started:
            screen.display.stop()


@contextmanager
def task(description: str, total: float, *, quick: bool = False) -> Iterator[Callable[[float], None]]:
    """A bar, and the function that moves it on by an amount. A log file gets one line instead."""
    screen = _screen.get()
    if screen is None or quick:
        yield lambda _: None
        return
    display = screen.display
    if display.disable:
        display.console.print(f"{description}...", markup=False, highlight=False)
    display.start()
    bar = display.add_task(description, total=total)
    yield lambda amount: display.advance(bar, amount)
    display.update(bar, completed=total)


def say(text: str) -> None:
    if screen := _screen.get():
        screen.display.console.print(text, markup=False, highlight=False, soft_wrap=True)
