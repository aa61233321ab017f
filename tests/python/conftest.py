import faulthandler
import gc
import sys
from types import SimpleNamespace

import pytest

pytest.register_assert_rewrite("support")
from support import PATIENCE, descriptors, open_domain  # noqa: E402


@pytest.fixture(autouse=True)
def deadline():
    """Ends the run, with every thread's stack, if a call that takes no timeout hangs."""
    gc.collect()
    gc.freeze()  # the tests collect often, and need not search pytest's own objects
    faulthandler.dump_traceback_later(3 * PATIENCE, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture(scope="session")
def baseline():
    """The descriptors of a process with nothing open. soft0 keeps some once it has been used."""
    with open_domain() as domain, domain.endpoint() as endpoint:
        endpoint.send(b"", endpoint.add_peer(endpoint.address), timeout=PATIENCE)
    gc.collect()
    return descriptors()


@pytest.fixture
def domain():
    with open_domain() as opened:
        yield opened


@pytest.fixture
def link(domain):
    """Endpoints `a` and `b` in separate domains, which know each other as `to_b` and `to_a`."""
    with open_domain() as far:
        a, b = domain.endpoint(), far.endpoint()
        a.add_peer(a.address)  # so that the two numbers differ
        yield SimpleNamespace(a=a, b=b, to_b=a.add_peer(b.address), to_a=b.add_peer(a.address),
                              far=far)
