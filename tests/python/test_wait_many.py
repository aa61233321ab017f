"""wait_any and wait_all."""

import signal
import threading

import pytest
from support import LARGE, PATIENCE, Background, is_polling, send_ahead, until

import weft

each_wait = pytest.mark.parametrize("wait", [weft.wait_any, weft.wait_all])


@pytest.mark.parametrize("index", [0, 1])
def test_wait_any_sleeps_on_several_endpoints(link, index):
    spaces = bytearray(1), bytearray(1)
    requests = [link.a.irecv(spaces[0]), link.b.irecv(spaces[1])]
    waiter = Background(weft.wait_any, requests).asleep()
    sender, peer = [(link.b, link.to_a), (link.a, link.to_b)][index]
    sender.send(b"x", peer, timeout=PATIENCE)
    assert waiter.result() == index and spaces[index] == b"x" and not requests[1 - index].done()


def test_wait_any_takes_only_the_first_that_has_ended(link):
    requests = [link.b.irecv_bytes(tag=1), link.b.irecv_bytes(), link.b.irecv_bytes()]
    send_ahead(link, b"1", b"2")
    assert weft.wait_any(iter(requests), timeout=0) == 1
    del requests
    assert link.b.recv_bytes(timeout=PATIENCE).data == b"2"


def test_wait_all_returns_the_results_in_order_and_takes_them(link):
    requests = [link.a.isend(bytes(LARGE), link.to_b, 1), link.b.irecv(bytearray(LARGE))]
    assert weft.wait_all(requests * 2, PATIENCE) == [None, (LARGE, 1, link.to_a)] * 2
    del requests
    with pytest.raises(weft.TimeoutError):
        link.b.probe(timeout=0)
    assert weft.wait_all([]) == []


def interrupt_a_wait(wait, requests):
    def interrupt():
        until(lambda: is_polling(threading.main_thread().native_id))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        Background(interrupt)
        wait(requests, PATIENCE)
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("error", [weft.TimeoutError, KeyboardInterrupt, weft.Error])
def test_a_wait_all_that_raises_takes_no_message(link, error):
    requests = [link.b.irecv(bytearray(4)), link.b.irecv(bytearray(1), tag=1)]
    send_ahead(link, b"kept")
    if error is weft.Error:
        send_ahead(link, b"too long", tag=1)
    with pytest.raises(error) as caught:
        if error is KeyboardInterrupt:
            interrupt_a_wait(weft.wait_all, requests)
        weft.wait_all(requests, 0.01 if error is weft.TimeoutError else PATIENCE)
    assert caught.type is error
    for request in requests:
        request.close()
    assert link.b.recv_bytes(timeout=PATIENCE).data == b"kept"
    with pytest.raises(weft.TimeoutError):
        link.b.probe(timeout=0)


def test_receives_are_still_rematched_after_a_wait_all_has_timed_out(link):
    requests = [link.b.irecv_bytes(tag=0) for _ in range(3)]
    send_ahead(link, b"1", b"2")
    with pytest.raises(weft.TimeoutError):
        weft.wait_all(requests, 0)
    requests[0].close()
    assert requests[1].wait(PATIENCE).data == b"1"


def test_a_receive_that_wait_any_has_left_can_be_replaced_in_its_buffer(link):
    requests = [link.b.irecv(bytearray(1)), link.b.irecv(space := bytearray(1))]
    send_ahead(link, b"1", b"2", b"3")
    assert weft.wait_any(requests, PATIENCE) == 0
    requests = [link.b.irecv(space)]
    assert weft.wait_any(requests, PATIENCE) == 0 and space == b"2"


def test_requests_outlast_a_wait_any_that_ends_early(link):
    requests = [link.b.irecv_bytes()]
    for timeout in (0, 0.01):
        with pytest.raises(weft.TimeoutError, match="wait_any: timed out"):
            weft.wait_any(requests, timeout)
    with pytest.raises(KeyboardInterrupt):
        interrupt_a_wait(weft.wait_any, requests)
    link.a.send(b"late", link.to_b, timeout=PATIENCE)
    assert requests[weft.wait_any(requests, PATIENCE)].wait(0).data == b"late"


@each_wait
@pytest.mark.parametrize("noun", ["request", "endpoint"])
def test_closing_ends_the_wait(link, wait, noun):
    requests = [link.b.irecv_bytes(), link.a.irecv_bytes()]
    waiter = Background(wait, requests).asleep()
    (requests[0] if noun == "request" else link.b).close()
    with pytest.raises(weft.ClosedError, match=f"the {noun} is closed"):
        waiter.result()


@each_wait
def test_only_requests_are_waited_for(link, wait):
    for given, found in [([None], "NoneType"), (link.a.iprobe(), "Request")]:
        with pytest.raises(TypeError, match=f"must be a list of weft.Request; found .*{found}"):
            wait(given)
    with pytest.raises(ValueError, match="wait_any: there are no requests"):
        weft.wait_any([])
