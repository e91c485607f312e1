"""Progress bars on standard error. Long work reports here; the caller decides whether it is shown."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def shown(enabled: bool = True) -> Iterator[None]:
    console = Console(stderr=True)
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console,
        redirect_stdout=False,
        disable=not console.is_interactive,
    )
    token = _display.set(display if enabled else None)
    try:
        yield
    finally:
        _display.reset(token)
        if display.live.is_started:
            display.stop()


@contextmanager
def task(description: str, total: float, *, quick: bool = False) -> Iterator[Callable[[float], None]]:
    """A bar, and the function that moves it on by an amount. A log file gets one line instead."""
    display = _display.get()
    if display is None or quick:
        yield lambda _: None
        return
    if display.disable:
        display.console.print(f"{description}...", markup=False, highlight=False)
    display.start()
    bar = display.add_task(description, total=total)
    yield lambda amount: display.advance(bar, amount)
    display.update(bar, completed=total)
