"""Turn SIGINT, SIGTERM and SIGHUP into KeyboardInterrupt, so that a command deletes its temporary files."""

import _thread
import math
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
# Further signals are ignored for this long, because a launcher forwards the signal that this process received too.
CLEANUP_SECONDS = 1.0
REDELIVERY_SECONDS = 0.05


class InterruptHandler:
    """Records the signal number, because some libraries replace KeyboardInterrupt with an error of their own.

    Python can lose a signal in two ways. It runs a handler only between bytecodes of the main thread, so a signal that
    arrives just before a blocking system call, or in another thread, waits until that call returns. And it discards
    an exception raised in a finalizer or in a callback from C. In both cases a thread sends the signal again.
    """

    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._ignore_until = -math.inf  # It is -inf until a KeyboardInterrupt is propagating.

    def install(self) -> None:
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        # Python writes each signal's number to this socket as soon as the signal arrives.
        signal.set_wakeup_fd(self._wakeup_writer.fileno(), warn_on_full_buffer=False)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
        with suppress(RuntimeError):  # The limit on threads has been reached.
            threading.Thread(target=self._redeliver_signals, daemon=True).start()
        for number in SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP.
                signal.signal(number, self._handle_signal)
        sys.unraisablehook = self._handle_unraisable

    def ignore_signals(self) -> None:
        self._ignore_until = math.inf

    def _handle_signal(self, number: int, _frame: Any) -> None:
        if time.monotonic() >= self._ignore_until:
            self.signal_number, self._ignore_until = number, time.monotonic() + CLEANUP_SECONDS
            raise KeyboardInterrupt

    def _handle_unraisable(self, report: Any) -> None:
        if self.signal_number is None:
            sys.__unraisablehook__(report)
        elif report.exc_type is KeyboardInterrupt:
            self._ignore_until = -math.inf
            self._wakeup_writer.send(bytes([self.signal_number]))

    def _redeliver_signals(self) -> None:
        """Each redelivery writes to the wakeup socket again, so this repeats until the handler has raised."""
        while data := self._wakeup_reader.recv(1):
            number = data[0]
            if number not in SIGNALS:
                continue
            time.sleep(REDELIVERY_SECONDS)
            if self._ignore_until != -math.inf:
                continue
            if hasattr(signal, "pthread_kill"):  # Only a real signal interrupts a system call.
                signal.pthread_kill(threading.main_thread().ident or 0, number)
            else:
                _thread.interrupt_main(signal.Signals(number))
