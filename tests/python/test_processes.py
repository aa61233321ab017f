"""Importing, forking and exiting, each in an interpreter of its own."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import HOST, LARGE, PATIENCE, is_polling, run, script, until

import weft

# Nothing but what it takes to run the build under test.
BARE = {name: value for name, value in os.environ.items()
        if name in ("PYTHONPATH", "PYTHONMALLOC", "LD_PRELOAD") or name.endswith("SAN_OPTIONS")}


def test_the_module_uses_its_own_plugin_and_leaves_the_environment_alone():
    output = run(script("""
        import os
        print(*{line.split()[-1] for line in open("/proc/self/maps") if "libweft-fi" in line})
        inherited = os.popen("env").read().split()
        print([item for item in inherited if item.startswith(("FI_", "IPATH_", "HFI_"))])
        print(domain.device)
    """), env=BARE)
    own = Path(weft.__file__).resolve().with_name("libweft-fi.so")
    assert output.split() == [str(own), "[]", "soft0"]


def test_importing_does_not_start_libfabric():
    maps = run([sys.executable, "-c", "import weft; print(open('/proc/self/maps').read())"])
    assert "libfabric.so" in maps and "libweft-fi.so" not in maps


def test_the_provider_path_is_still_searched(tmp_path):
    copy = shutil.copy(Path(weft.__file__).with_name("libweft-fi.so"), tmp_path)
    output = run(script("""
        print(open("/proc/self/maps").read())
    """), env={**BARE, "FI_PROVIDER_PATH": str(tmp_path)})
    assert copy in output


def test_a_setting_that_hides_the_provider_is_named():
    program = "import weft\ntry: weft.Domain()\nexcept weft.Error as e: print(weft.devices(), e)"
    output = run([sys.executable, "-c", program], env={**BARE, "FI_PROVIDER": "tcp"})
    assert output.startswith("[] [FI_ENODATA]") and "FI_PROVIDER" in output


def test_ctrl_c_reaches_python_with_no_settings():
    command = script("""
        import signal
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        try:
            endpoint.recv(bytearray(1))
        except KeyboardInterrupt:
            print("interrupted")
    """)
    with subprocess.Popen(command, env=BARE, stdout=subprocess.PIPE, text=True,
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as child:
        try:
            until(lambda: is_polling(child.pid))
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=PATIENCE)[0] == "interrupted\n"
        finally:
            child.kill()


@pytest.mark.parametrize("ending", [
    "",
    "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(cycle))",
    """
        import threading
        def poll():
            while not pending.done(): pass
        for target in (pending.wait, poll, poll):
            threading.Thread(target=target, daemon=True).start()
    """,
    """
        import asyncio
        loop = asyncio.new_event_loop()
        loop.set_exception_handler(lambda *unfinished_task: None)
        loop.run_until_complete(asyncio.wait([asyncio.ensure_future(pending, loop=loop)],
                                             timeout=0.01))
    """,
], ids=["plain", "leaked", "daemon threads", "pending await"])
def test_exit_with_everything_open_is_clean_and_delivers(domain, ending):
    here = domain.endpoint()
    output = run(script(f"""
        import atexit
        peer = endpoint.add_peer({here.address!r})
        pending = endpoint.irecv(bytearray(8))
        endpoint.isend(bytes({LARGE}), peer, 1)
        cycle = [domain.register(bytearray(8)), pending]
        cycle.append(cycle)
        atexit.register(endpoint.send, b"last", peer, 2, timeout={PATIENCE})
        {ending}
    """))
    assert (output, here.recv(bytearray(4), tag=2, timeout=PATIENCE).size) == ("", 4)


def test_a_forked_child_leaves_its_parent_s_objects_alone():
    output = run(script(f"""
        import os, sys
        address = endpoint.address
        me = endpoint.add_peer(address)
        endpoint.send(b"before", me, timeout={PATIENCE})
        pending = endpoint.irecv(bytearray(8), tag=1)
        if os.fork() == 0:
            print(domain.closed, endpoint.closed, pending.closed)
            pending.close()
            domain.close()
            own = weft.Domain(host={HOST!r}).endpoint()
            own.send(b"child", own.add_peer(address), 2, timeout={PATIENCE})
            sys.exit()
        print(os.wait()[1])
        endpoint.send(b"after", me, 1, timeout={PATIENCE})
        print(pending.wait({PATIENCE}).size)
        print(endpoint.recv(bytearray(8), tag=2, timeout={PATIENCE}).size)
    """), env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})  # it cannot work in such a child
    assert output.split() == ["True", "True", "True", "0", "5", "5"]


# In shared memory a finished send is with its peer already.
def test_closing_raises_if_a_stopped_peer_lacks_a_finished_send():
    output = run(script("""
        import os, signal, subprocess, sys
        code = "import weft; e = weft.Domain(host='127.0.0.1').endpoint(); " \\
            "print(e.address.hex(), flush=True); e.recv(bytearray(1), tag=9, timeout=60)"
        with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as child:
            try:
                peer = endpoint.add_peer(bytes.fromhex(child.stdout.readline().decode()))
                endpoint.send(b"x", peer, timeout=30)
                child.send_signal(signal.SIGSTOP)
                os.waitpid(child.pid, os.WUNTRACED)
                endpoint.send(b"x", peer, timeout=30)
                endpoint.close()
            except weft.Error as error:
                print(error.name, endpoint.closed)
            finally:
                child.kill()
    """), env=dict(os.environ, FI_WEFT_LINGER="1", FI_WEFT_DEVICE="soft0"))
    assert output.split() == ["FI_ETIMEDOUT", "True"]
