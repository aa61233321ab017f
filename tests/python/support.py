"""What the tests share. Traffic stays on loopback, or on rxe0 inside the VM."""

import os
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import weft

HOST = os.environ.get("RXE_ADDR", "127.0.0.1")
PATIENCE = 30
FENCE = 99  # a tag
LARGE = 300_000  # goes by rendezvous, so its send lasts until it is received


def open_domain():
    return weft.Domain(host=HOST)


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.001)


def send_ahead(link, *messages, tag=0):
    """Returns when they have reached `b`. Large ones may still be arriving."""
    for data in messages:
        link.a.isend(data, link.to_b, tag)
    link.a.send(b"", link.to_b, FENCE, timeout=PATIENCE)
    link.b.recv(bytearray(), tag=FENCE, timeout=PATIENCE)


def is_exported(buffer):
    """Whether a bytearray refuses to be resized."""
    try:
        buffer.append(0)
    except BufferError:
        return True
    del buffer[-1]
    return False


def is_polling(task):
    """Whether a thread or process sleeps in poll(), as a wait does once it has stopped spinning."""
    return "poll" in Path(f"/proc/{task}/wchan").read_text()


class Background:
    """Runs a function on a thread of its own."""

    def __init__(self, function, *args, **options):
        self.outcome = Future()
        self.thread = threading.Thread(target=self.run, args=(function, args, options), daemon=True)
        self.thread.start()

    def run(self, function, args, options):
        try:
            self.outcome.set_result(function(*args, **options))
        except BaseException as error:
            self.outcome.set_exception(error)

    def asleep(self):
        until(lambda: is_polling(self.thread.native_id))
        return self

    def result(self):
        self.thread.join(PATIENCE)
        assert not self.thread.is_alive(), "the thread is stuck"
        return self.outcome.result()


def script(body):
    """The command for a Python program that starts with an open `domain` and `endpoint`."""
    start = f"import weft\ndomain = weft.Domain(host={HOST!r})\nendpoint = domain.endpoint()\n"
    return [sys.executable, "-u", "-c", start + textwrap.dedent(body)]


def run(command, **options):
    """Returns the output of a program that must succeed and print no error."""
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert (ended.returncode, ended.stderr) == (0, "")
    return ended.stdout
