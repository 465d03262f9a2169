"""Prompt termination on Ctrl-C, even while the main thread is in a long compiled call."""

import atexit
import os
import signal
import socket
import sys
import threading
import time
from functools import cache

from bayeszoo.cli.exit_status import INTERRUPTED

GRACE_PERIOD_SECONDS = 0.7  # for KeyboardInterrupt to unwind the stack, before a forced exit


@cache  # prints once, from whichever thread calls it first
def report_interrupt() -> None:
    """Print the interruption message to stderr."""
    print("bayeszoo: interrupted", file=sys.stderr, flush=True)


def start_interrupt_monitor() -> None:
    """Start a thread that terminates the process `GRACE_PERIOD_SECONDS` after a SIGINT.

    Python runs signal handlers only between bytecodes, and one compiled call can take minutes.
    The wakeup file descriptor, in contrast, is written as soon as the signal arrives.
    """
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())
    interrupted = threading.Event()

    @atexit.register  # interpreter shutdown is slow, and stops the monitor thread first
    def exit_if_interrupted() -> None:
        if interrupted.is_set():
            report_interrupt()
            os._exit(INTERRUPTED)

    def wait_for_interrupt() -> None:
        while signal.SIGINT not in receiver.recv(64):
            pass
        interrupted.set()
        time.sleep(GRACE_PERIOD_SECONDS)
        exit_if_interrupted()

    threading.Thread(target=wait_for_interrupt, daemon=True).start()
