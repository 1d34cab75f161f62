"""A C job's callbacks: its warnings become Python warnings, and Ctrl-C cancels it."""

import contextlib
import ctypes
import inspect
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from ctypes import c_char_p, c_int, c_uint64, c_void_p
from typing import Any

from ._native import declare

Progress = Callable[[str, int, int], object]

_ProgressCallback = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, c_uint64, c_uint64)
_WarningCallback = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)
_on_progress = declare("oxp_options_on_progress", None, c_void_p, _ProgressCallback, c_void_p)
_on_warning = declare("oxp_options_on_warning", None, c_void_p, _WarningCallback, c_void_p)


class ProbeWarning(UserWarning):
    """The job went on, but its result may mean less than it seems to."""


def warn(message: str) -> None:
    """Points at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in (
        __package__,
        "contextlib",
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ProbeWarning, stacklevel=level)


class Watch:
    """No exception can pass through C, so each is kept, cancels the job, and is raised after it."""

    def __init__(self, options: object, progress: Progress | None) -> None:
        # The callbacks share lists with `self`: a cycle through it would keep the inputs alive.
        raised: list[BaseException] = []
        messages: list[bytes] = []

        def tick(_context: object, stage: bytes | None, done: int, total: int) -> int:
            if progress and stage and not raised:
                try:
                    progress(stage.decode(errors="replace"), done, total)
                except BaseException as error:
                    raised.append(error)
            return len(raised)

        self._raised, self._messages = raised, messages
        self._tick = _ProgressCallback(tick)
        self._collect = _WarningCallback(lambda _context, message: messages.append(message))
        _on_progress(options, self._tick, None)
        _on_warning(options, self._collect, None)

    def guarded(self, function: Callable[..., None]) -> Callable[..., int]:
        raised = self._raised

        def call(*arguments: Any) -> int:
            try:
                function(*arguments)
            except BaseException as error:
                raised.append(error)
            return len(raised)

        return call

    def _defer(self, number: int, restore: contextlib.ExitStack) -> None:
        handler = signal.getsignal(number)
        if not callable(handler):
            return

        def deferred(*arguments: Any) -> None:
            try:
                handler(*arguments)
            except BaseException as error:
                self._raised.append(error)

        restore.callback(signal.signal, number, handler)
        signal.signal(number, deferred)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        try:
            with contextlib.ExitStack() as restore:
                if threading.current_thread() is threading.main_thread():
                    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
                        self._defer(number, restore)
                yield
        finally:
            raised, messages = self._raised.copy(), self._messages.copy()
            self._raised.clear()
            self._messages.clear()
            if raised:
                raise raised[0] from None
            for message in messages:
                warn(message.decode(errors="replace"))
