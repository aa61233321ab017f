"""kernel_copy.py BYTES COUNT CPU CPU: prints the seconds of one process_vm_readv from a child."""

import ctypes
import os
import sys
import time


def time_reads(pid: int, source: int, size: int, count: int) -> float:
    target = ctypes.create_string_buffer(size)
    read = ctypes.CDLL(None, use_errno=True).process_vm_readv
    read.restype = ctypes.c_ssize_t
    local, remote = ((ctypes.c_size_t * 2)(start, size)
                     for start in (ctypes.addressof(target), source))
    one, no_flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
    for reads in (count // 10 + 1, count):  # warm up, then time
        start = time.perf_counter()
        for _ in range(reads):
            if read(pid, local, one, remote, one, no_flags) != size:
                sys.exit(f"process_vm_readv: {os.strerror(ctypes.get_errno())}")
        elapsed = time.perf_counter() - start
    if target.raw != b"\1" * size:
        sys.exit("process_vm_readv delivered the wrong bytes")
    return elapsed / count


def main(size: int, count: int, reader_cpu: int, owner_cpu: int) -> None:
    source = ctypes.create_string_buffer(size)
    filled, finished = os.pipe(), os.pipe()
    pid = os.fork()
    os.sched_setaffinity(0, {reader_cpu if pid else owner_cpu})
    if pid == 0:
        os.close(finished[1])
        ctypes.memset(source, 1, size)
        os.close(filled[1])
        os.read(finished[0], 1)  # until the parent exits
        return
    os.close(filled[1])
    os.read(filled[0], 1)
    print(time_reads(pid, ctypes.addressof(source), size, count))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
