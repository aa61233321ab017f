#!/usr/bin/env python3
"""`weft stat` on real jobs."""
import json
import os
import re
import signal
import subprocess
import time

from simulator import DEADLINE, run, run_tests, weft
from support import AS_ROOT, Case

# Rank 0 waits for a tag that never comes, with a large send that rank 1 never receives. Rank 1
# waits too, or sleeps outside MPI.
HANG = r"""
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
static char data[100000];
int main(int argc, char** argv) {
  int rank;
  MPI_Request request;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 0; i < 1000; ++i) {
    MPI_Sendrecv(data, 1000, MPI_CHAR, !rank, 0, data + 1000, 1000, MPI_CHAR, !rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (rank == 0) MPI_Isend(data, sizeof data, MPI_CHAR, 1, 0x77, MPI_COMM_WORLD, &request);
  printf("%d %d\n", rank, getpid());
  fflush(stdout);
  while (rank == 1 && argc > 1) pause();
  MPI_Recv(data, 1, MPI_CHAR, !rank, 0x55, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
"""


def sent_whole(endpoint):
    return {unit: endpoint["sent_inline"][unit] + endpoint["sent_eager"][unit]
            for unit in ("messages", "bytes")}


class Stat(Case):
    def hang(self, *arguments):
        """Returns the launcher, and the ranks' process ids."""
        self.succeed("mpicc", "-xc", "-", "-o", self.folder / "hang", input=HANG)
        job = self.start("run", "mpirun", "--oversubscribe", "-n", "2", "timeout", str(DEADLINE),
                         "./hang", *arguments, OMPI_MCA_pml="cm", OMPI_MCA_btl="self",
                         OMPI_MCA_osc="sm", **AS_ROOT)
        self.addCleanup(job.wait, DEADLINE)
        self.addCleanup(job.terminate)
        pids = dict(map(int, job.stdout.readline().split()) for _ in range(2))
        return job, [pids[0], pids[1]]

    def endpoint(self, pid, ready=lambda endpoint: True):
        deadline = time.monotonic() + DEADLINE
        while True:
            [process] = json.loads(self.weft(0, "stat", "--json", pid).stdout)["processes"]
            self.assertEqual((process["pid"], process["command"]), (pid, "hang"))
            [endpoint] = process["endpoints"]
            if ready(endpoint):
                return endpoint
            self.assertLess(time.monotonic(), deadline, endpoint)

    def test_a_hung_job_shows_who_waits_for_whom(self):
        _, pids = self.hang()
        first, second = (self.endpoint(pid, lambda found: len(found["waits"]) == 2) for pid in pids)
        self.assertEqual((first["type"], first["device"]), ("RDM", "soft0+shm"))
        self.assertEqual(first["connections"], 1)
        self.assertEqual(sent_whole(first), {"messages": 1000, "bytes": 1000000})
        self.assertGreater(first["sent_inline"]["messages"], 0)
        self.assertGreater(first["sent_eager"]["messages"], 0)  # the first, for its connection
        self.assertEqual(first["sent_rendezvous"], {"messages": 1, "bytes": 100000})
        self.assertEqual(second["received_rendezvous"], {"messages": 0, "bytes": 0})
        self.assertEqual((second["posted_receives"], second["unexpected_messages"]), (1, 1))

        def waits(endpoint):
            return [(wait["kind"], wait["count"], wait["pid"], wait["mpi_tag"])
                    for wait in endpoint["waits"]]
        self.assertEqual(waits(first),
                         [("answer", 1, pids[1], 0x77), ("tagged_receive", 1, pids[1], 0x55)])
        self.assertEqual(waits(second), [("tagged_receive", 1, pids[0], 0x55),
                                         ("tagged_unexpected", 1, pids[0], 0x77)])
        text, address = self.weft(0, "stat").stdout, second["address"]
        self.assertIn(f"Process {pids[1]} (hang, rank 1)\n  RDM endpoint {address} on soft0", text)
        self.assertIn(f"1 send waits for a receive at {address} (process {pids[1]}, rank 1); "
                      "tag 0x77 (MPI tag 119, communicator 0)", text)

    def test_a_process_that_does_not_poll_or_is_stopped(self):
        _, pids = self.hang("asleep")
        asleep = self.endpoint(pids[1])
        self.assertEqual((asleep["progressing"], asleep["waits"]), (False, []))
        self.assertEqual(sent_whole(asleep)["messages"], 1000)
        os.kill(pids[1], signal.SIGSTOP)
        self.addCleanup(os.kill, pids[1], signal.SIGCONT)
        self.assertRegex(self.weft(1, "stat").stdout, f"Process {pids[1]} .* may be stopped")

    def test_watching_ends_with_the_job(self):
        job, pids = self.hang()
        watcher = self.start("stat", "--every", "0.1", str(pids[0]))
        self.assertTrue(any(line.endswith(" 0.0 MB/s\n") for line in watcher.stdout))
        job.terminate()
        self.finish(watcher, 0)

    def test_each_port_of_a_benchmark_shows_its_bytes_and_state(self):
        self.start("bench", "--all-ports", "--sizes", "1M", "--iterations", "1000000",
                   SOFTVERBS_NICS="127.1.0.1/24:8,127.2.0.1/24:2", SOFTVERBS_SWITCHES=self.folder)

        def await_line(pattern):
            deadline = time.monotonic() + DEADLINE
            while not re.search(pattern, text := run(weft(), "stat").stdout):
                self.assertLess(time.monotonic(), deadline, text)

        await_line(r"soft2 port 1: up, 2 Gb/s, links 2, large transfers [1-9]\d* bytes in, [1-9]")
        (self.folder / "127.1.0.1.down").touch()
        await_line("soft1 port 1: down, 8 Gb/s, links 0")
        processes = json.loads(self.weft(0, "stat", "--json").stdout)["processes"]
        first, second = processes[-1]["endpoints"][0]["ports"]
        self.assertEqual((first["up"], second["up"], second["device"]), (False, True, "soft2"))
        self.assertGreater(first["bytes_in"], 0)

    def test_nothing_to_show(self):
        self.assertIn("no process of yours", self.weft(1, "stat").stderr)
        self.assertIn("is not using weft", self.weft(1, "stat", os.getpid()).stderr)
        ended = subprocess.Popen(["true"])
        ended.wait(DEADLINE)
        self.assertIn("there is no process", self.weft(1, "stat", ended.pid).stderr)
        for arguments in (["-1"], ["0"], ["x"], ["--every", "0"], ["--every", "nan"]):
            self.assertEqual(self.weft(2, "stat", *arguments).stdout, "")


if __name__ == "__main__":
    run_tests()
