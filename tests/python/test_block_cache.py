"""examples/block_cache.py. In the VM this runs as a program, without pytest, on fewer blocks."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support import HOST, Background, run

EXAMPLE = [sys.executable, "-B", Path(__file__).parents[2] / "examples" / "block_cache.py",
           "--host", HOST]


@contextmanager
def started(*arguments):
    """Gives a function that waits for the program's next line, and kills the program afterwards."""
    with subprocess.Popen([*EXAMPLE, *arguments], stdout=subprocess.PIPE, text=True) as child:
        try:
            yield lambda: Background(child.stdout.readline).result()
        finally:
            child.kill()


def test_the_server_outlives_a_killed_client(count=4096):
    """The cache has room for one client's blocks only, so it must let go of the dead one's."""
    right = f"{count} of {count} blocks are right\n"
    with started("serve", f"{HOST}:0", f"--blocks={count}") as server_says:
        fetch = ["fetch", server_says().split()[-1], f"--blocks={count}"]
        with started(*fetch, "--rounds=1000000") as client_says:
            assert client_says() == right
        assert server_says().startswith("client 0 has gone: [FI_")
        assert run([*EXAMPLE, *fetch, "--rounds=2"]) == 2 * right


if __name__ == "__main__":
    test_the_server_outlives_a_killed_client(int(sys.argv[1]))
