"""Stopping between steps, so that Ctrl-C or a scheduler's SIGTERM loses nothing."""

import signal
import sys
import threading
from _thread import interrupt_main
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """An event that the first signal sets; its `KeyboardInterrupt` waits for the block's end.

    A second Ctrl-C interrupts at once.
    """
    asked = threading.Event()

    def note(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with _handling((signal.SIGINT, signal.SIGTERM), note):
        yield asked
    if asked.is_set():
        raise KeyboardInterrupt


@contextmanager
def interruptible() -> Iterator[None]:
    """Within this, Ctrl-C and SIGTERM end in `KeyboardInterrupt`, wherever they land.

    Python drops an exception that is raised in a finaliser, and an extension module may turn it
    into an error of its own.
    """
    asked, report = threading.Event(), sys.unraisablehook

    def interrupt(*_: object) -> None:
        asked.set()
        raise KeyboardInterrupt

    def send_again(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is KeyboardInterrupt:  # later, or it would be dropped in this hook
            threading.Timer(0.01, interrupt_main, [signal.SIGTERM]).start()
        else:
            report(dropped)

    background = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    sys.unraisablehook = send_again
    try:
        with _handling([signal.SIGTERM, *([] if background else [signal.SIGINT])], interrupt):
            yield
    finally:
        sys.unraisablehook = report
        if asked.is_set():
            raise KeyboardInterrupt


@contextmanager
def _handling(kinds: Iterable[int], handler: Callable[..., object]) -> Iterator[None]:
    main = threading.current_thread() is threading.main_thread()  # only it receives signals
    before = {kind: signal.signal(kind, handler) for kind in kinds if main}
    try:
        yield
    finally:
        for kind, earlier in before.items():
            signal.signal(kind, earlier)
