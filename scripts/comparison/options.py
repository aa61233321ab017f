"""The command line."""

import argparse
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from .contenders import CONTENDERS, USUAL
from .host import SOFT
from .targets import GROUPS
from .work import KIB, MIB, PAIR_KINDS

KINDS = (*PAIR_KINDS, "collectives")
SIZES = (8, 64, 256, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB)
LARGEST = 256 * MIB

DESCRIPTION = """\
Compares weft's speed with its peers', in short interleaved runs.

contenders:
  weft                   weft by default, or on the NIC that --device names
  shm, ucx               libfabric's shm provider; UCX over posix and cma
  ring                   a bare ring with a tag, and no matching or completions
  sm                     Open MPI's own shared memory, with --mpi
  soft0                  weft's verbs path, on soft0
  rxm, verbs             verbs;ofi_rxm and perftest's raw verbs, on the device
and, only when named:
  copy                   one process_vm_readv for each message
  sandbox                weft where the kernel refuses process_vm_readv
  unmatched, unexpected  weft behind 1,000 posted receives, or 1,000 waiting messages
  spin, mutex            weft under FI_THREAD_SAFE, with that lock
  no-windows             weft's verbs path with FI_WEFT_WINDOWS=0

examples:
  scripts/compare --json results.json --plot results.svg
  scripts/compare --contenders weft,ucx --kinds latency --sizes 8,4K --rounds 5
  scripts/compare --targets device,host"""


def names_among(known: Iterable[str]) -> Callable[[str], tuple[str, ...]]:
    def parse(text: str) -> tuple[str, ...]:
        for name in text.split(","):
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return tuple(dict.fromkeys(text.split(",")))
    return parse


def size(text: str) -> int:
    found = re.fullmatch(r"(\d+)([KM]?)", text.upper())
    value = int(found[1]) * {"": 1, "K": KIB, "M": MIB}[found[2]] if found else 0
    if not 1 <= value <= LARGEST:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size from 1 to {LARGEST // MIB}M")
    return value


def sizes(text: str) -> list[int]:
    return sorted(set(map(size, text.split(","))))


def count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 1000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 1000")
    return int(text)


def cpus(text: str) -> tuple[int, int]:
    allowed = sorted(os.sched_getaffinity(0))
    chosen = [int(word) if word.isdecimal() else -1 for word in text.split(",")] if text else \
        allowed[:2]
    if len(chosen) != 2 or len(set(chosen) & set(allowed)) != 2:
        raise argparse.ArgumentTypeError(f"two different CPUs are needed, among {allowed}")
    return chosen[0], chosen[1]


def output_file(text: str) -> Path:
    """Refused now, and not after minutes of measuring."""
    path = Path(text)
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {text!r}")
    return path


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=DESCRIPTION, allow_abbrev=False,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--contenders", type=names_among(CONTENDERS), metavar="A,B",
        help=f"ratios are of the first to each other ({','.join(USUAL)})")
    add("--kinds", type=names_among(KINDS), metavar="A,B",
        help="latency, rate, bandwidth, and with --mpi, collectives (all)")
    add("--sizes", type=sizes, metavar="A,B", help="bytes, with K or M (8 to 4M; for the rate, 8)")
    add("--mpi", action="store_true", help="measure through Open MPI")
    add("--targets", type=names_among(GROUPS), nargs="?", const=GROUPS, metavar="A,B",
        help=f"judge weft's targets: all, or some of {', '.join(GROUPS)}")
    add("--rounds", type=count, default=9, metavar="N", help="runs of each contender (9)")
    add("--milliseconds", type=count, default=20, metavar="N",
        help="roughly how long each size is timed in a run (20)")
    add("--device", default=SOFT, metavar="NAME", help="the RDMA device to compare on (soft0)")
    add("--cpus", type=cpus, default="", metavar="A,B", help="where to run (the first two)")
    add("--build", type=Path, metavar="DIR",
        help="measure this build as it is (build/release, brought up to date)")
    add("--system", action="store_true", help="use this system's peers, not conda-forge's")
    add("--json", type=output_file, metavar="FILE", help="also write every run and figure as JSON")
    add("--plot", type=output_file, metavar="FILE", help="also draw an SVG plot")
    add("--isolated", action="store_true", help=argparse.SUPPRESS)  # given to itself
    options = parser.parse_args()
    if options.targets and (options.contenders or options.kinds or options.sizes or options.mpi):
        parser.error("--targets chooses its own --contenders, --kinds, --sizes and --mpi")
    if "collectives" in (options.kinds or ()) and not options.mpi:
        parser.error("collectives need --mpi")
    return options
