"""Runs programs with a deadline, and leaves none behind."""

import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from .work import Failure

DEADLINE = 120
Command = Sequence[object]

# Inherited, these would tune one contender and not the others. weft's own are kept and recorded.
FOREIGN = ("FI_", "UCX_", "OMPI_", "PMIX_", "PRTE_", "LD_PRELOAD")
OWN = ("FI_WEFT_", "SOFTVERBS_")


def own_settings() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(OWN)}


class Process:
    def __init__(self, command: Command, settings: Mapping[str, str], log: IO[str]) -> None:
        self.words = [str(word) for word in command]
        self.log = log
        kept = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
        self.child = subprocess.Popen(
            self.words, env={**kept, **own_settings(), **settings}, stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=log, text=True, errors="replace", start_new_session=True)

    def output(self, deadline: float = DEADLINE) -> str:
        try:
            output = self.child.communicate(timeout=deadline)[0]
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not finish in {deadline} s") from None
        if self.child.returncode != 0:
            raise self.failure(f"ended with status {self.child.returncode}", output)
        return output

    def failure(self, what: str, output: str = "") -> Failure:
        self.log.seek(0)
        said = (output + self.log.read())[-2000:]
        return Failure(f"this {what}: {shlex.join(self.words)}\n{said}".rstrip())

    def stop(self) -> None:
        """Gently at first, so that mpirun takes its ranks along."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.child.poll() is None:
                os.killpg(self.child.pid, number)
                with suppress(subprocess.TimeoutExpired):
                    self.child.wait(5)


@contextmanager
def started(command: Command, settings: Mapping[str, str]) -> Iterator[Process]:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = Process(command, settings, log)
        try:
            yield process
        finally:
            process.stop()


def run(command: Command, settings: Mapping[str, str] = {}, deadline: float = DEADLINE) -> str:
    with started(command, settings) as process:
        return process.output(deadline)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    """Connecting to find out would use up the server's one client."""
    rows = [line.split() for table in Path("/proc/net").glob("tcp*")
            for line in table.read_text().splitlines()]
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


def run_pair(command: Command, cpus: tuple[int, int], settings: Mapping[str, str]) -> str:
    """For a program that takes `-p PORT` and is the client if given a host. Returns its output."""
    port = free_port()
    server_command, client_command = (["taskset", "-c", cpu, *command, "-p", port] for cpu in cpus)
    with started(server_command, settings) as server:
        limit = time.monotonic() + DEADLINE
        while not is_listening(port):
            if server.child.poll() is not None or time.monotonic() > limit:
                raise server.failure("did not listen", server.output(1))
            time.sleep(0.002)
        output = run([*client_command, "127.0.0.1"], settings)
        server.output()
    return output
