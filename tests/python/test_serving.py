"""Listening, and peers that come and go."""

import asyncio
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest
from support import HOST, LARGE, PATIENCE, Background, run, script, send_ahead, until

import weft


def test_a_listener_replies_to_senders_that_were_never_added(domain):
    server, space = domain.listen(f"{HOST}:0"), bytearray(1)
    clients = [domain.endpoint() for _ in range(3)]
    for _ in range(2):
        for number, client in enumerate(clients):
            client.send(bytes([number]), client.add_peer(server.host_port), timeout=PATIENCE)
            assert server.recv(space, timeout=PATIENCE).peer == number
            server.send(space, number, timeout=PATIENCE)
            assert client.recv(space, 0, timeout=PATIENCE) == (1, 0, 0) and space[0] == number


def test_text_and_bytes_name_the_same_peer(link):
    host, port = link.b.host_port.split(":")
    assert (host, int(port)) == (HOST, int.from_bytes(link.b.address[2:4], "big"))
    assert link.a.add_peer(link.b.host_port) == link.to_b


def test_a_host_may_be_a_name_and_another_of_the_device_s():
    with weft.Domain("soft0") as domain:
        server = domain.listen("localhost:0")
        assert server.host_port.startswith("127.0.0.1:")
        me = server.add_peer(server.host_port.replace("127.0.0.1", "localhost"))
        server.send(b"x", me, timeout=PATIENCE)
        assert server.recv(bytearray(1), timeout=PATIENCE).peer == me


def test_a_port_in_use_is_named(domain):
    first = domain.listen(f"{HOST}:0")
    with pytest.raises(weft.Error, match=f"FI_EADDRINUSE. listen at {first.host_port}"):
        domain.listen(first.host_port)


@pytest.mark.parametrize("text, error, cause", [
    *[(text, ValueError, "is not host:port") for text in (
        "", HOST, ":1", f"{HOST}:", f"{HOST}:65536", f"{HOST}:-1", f"{HOST}:ssh", f"{HOST}:1 ",
        "::1:1", "[]:1", f"{HOST}\0:1")],
    ("0.0.0.0:1", ValueError, "'0.0.0.0:1' stands for any host"),
    ("[::1]:1", weft.Error, "has no IPv4 address, which this domain needs"),
    (7000, TypeError, "address must be .*a str, not int"),
])
def test_malformed_text(domain, text, error, cause):
    for call in (domain.listen, domain.endpoint().add_peer):
        with pytest.raises(error, match=cause):
            call(text)


def test_a_listener_s_host_must_be_the_device_s(domain):
    with pytest.raises(weft.Error, match="'203.0.113.9' is not an IP address of"):
        domain.listen("203.0.113.9:0")


def test_the_number_of_a_removed_peer_is_never_another_s(link, domain):
    link.b.remove_peer(link.to_a)
    other = domain.endpoint()
    to_other = link.b.add_peer(other.address)
    assert len({link.to_a, to_other, link.b.add_peer(link.a.address)}) == 3
    for use in (link.b.remove_peer, lambda peer: link.b.isend(b"", peer)):
        with pytest.raises(ValueError, match=f"peer {link.to_a} has been removed"):
            use(link.to_a)
    link.b.send(b"x", to_other, timeout=PATIENCE)
    assert other.recv(bytearray(1), timeout=PATIENCE).size == 1
    other.send(b"x", other.add_peer(link.b.address), timeout=PATIENCE)
    assert link.b.recv(bytearray(1), timeout=PATIENCE).peer == to_other


def test_removing_a_peer_fails_only_the_receives_that_wait_for_it(link):
    served, anyone = link.b.irecv(bytearray(1), link.to_a), link.b.irecv(bytearray(1), tag=5)
    send_ahead(link, b"1")
    unseen, space = link.b.irecv(bytearray(1), link.to_a), bytearray(LARGE)
    send = link.b.isend(b"z" * LARGE, link.to_a)
    waiter = Background(link.b.recv, bytearray(1), link.to_a).asleep()
    link.b.remove_peer(link.to_a)
    with pytest.raises(weft.Error, match="FI_ENOTCONN. recv with peer 0: .* has been removed"):
        waiter.result()
    unseen.close()  # its error is not a message, for the next receive to get
    assert served.wait(PATIENCE) == (1, 0, link.to_a)
    link.a.recv(space, timeout=PATIENCE)
    assert send.wait(PATIENCE) is None and space == b"z" * LARGE
    link.a.send(b"2", link.to_b, 5, timeout=PATIENCE)
    assert anyone.wait(PATIENCE) == (1, 5, None)
    with pytest.raises(weft.TimeoutError):
        link.b.recv(space, timeout=0)


def test_a_removed_peer_s_messages_stay_in_order(link, domain):
    returned, filled = link.b.irecv(bytearray(1)), link.b.irecv(bytearray(1))
    send_ahead(link, b"1", b"2", b"3")
    returned.close()
    link.b.remove_peer(link.to_a)
    filled.close()
    space = bytearray(1)
    with pytest.raises(weft.TimeoutError):  # the newcomer has its place in the address vector
        link.b.recv(space, link.b.add_peer((newcomer := domain.endpoint()).address), timeout=0)
    newcomer.close()
    assert link.b.recv(space, timeout=PATIENCE).peer is None and space == b"1"
    again = link.b.add_peer(link.a.address)
    for data in (b"2", b"3"):
        assert link.b.recv(space, again, timeout=PATIENCE).peer == again and space == data


@contextmanager
def client_of(server):
    """A process that has sent the messages 1 and 2, of which the first has been received."""
    with subprocess.Popen(script(f"""
        peer = endpoint.add_peer({server.host_port!r})
        endpoint.send(b"2", peer, 2, timeout={PATIENCE})
        endpoint.send(b"1", peer, 1, timeout={PATIENCE})
        endpoint.recv(bytearray(), timeout={3 * PATIENCE})
    """)) as child:
        try:
            yield child, server.recv(bytearray(1), tag=1, timeout=PATIENCE).peer
        finally:
            child.kill()


def test_a_receive_from_a_killed_peer_fails_and_others_go_on(domain):
    server, bystander = domain.listen(f"{HOST}:0"), domain.endpoint()
    living = server.irecv(bytearray(1), server.add_peer(bystander.address))
    anyone = server.irecv(bytearray(1), tag=3)
    with client_of(server) as (child, peer):
        unseen = server.irecv(bytearray(1), peer, 3)
        waiter = Background(server.recv, bytearray(1), peer, 3).asleep()
    with pytest.raises(weft.Error, match=f"FI_ECONN(RESET|REFUSED). recv with peer {peer}"):
        waiter.result()
    unseen.close()
    assert server.recv(bytearray(1), peer, timeout=PATIENCE) == (1, 2, peer)
    for request in (living, anyone):
        bystander.send(b"x", bystander.add_peer(server.address), 3, timeout=PATIENCE)
        assert request.wait(PATIENCE) == (1, 3, 0)
    with pytest.raises(weft.TimeoutError):
        server.recv(bytearray(1), timeout=0)


def by_polling(request):
    until(request.done)
    request.wait(0)


def by_waiting_for_any(request):
    weft.wait_any([request], PATIENCE)
    request.wait(0)


def by_awaiting(request):
    asyncio.run(asyncio.wait_for(request, PATIENCE))


@pytest.mark.parametrize("finish", [by_polling, by_waiting_for_any, by_awaiting])
def test_a_receive_from_a_peer_that_has_gone_unseen_fails(link, finish):
    link.a.close()
    with pytest.raises(weft.Error, match="FI_ECONNREFUSED"):
        finish(link.b.irecv(bytearray(1), link.to_a))


def test_a_stopped_peer_is_not_dead(domain):
    server, gone = domain.listen(f"{HOST}:0"), domain.endpoint()
    with client_of(server) as (child, peer):
        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
        waiting, to_gone = server.irecv(bytearray(1), peer, 3), server.add_peer(gone.address)
        gone.close()
        with pytest.raises(weft.Error, match="FI_ECONNREFUSED"):  # so both have been tried
            server.recv(bytearray(1), to_gone, timeout=PATIENCE)
        assert not waiting.done()


def test_closing_reports_the_sends_that_a_silent_host_may_lack():
    output = run(script(f"""
        peer, sent = endpoint.add_peer((silent := domain.endpoint()).address), 0
        while True:
            try:
                endpoint.send(b"x", peer, timeout={PATIENCE})
                sent += 1
            except weft.Error:
                if sent:
                    break
        try:
            endpoint.close()
        except weft.Error as error:
            print(error.name)
    """), env=dict(os.environ, FI_WEFT_DEVICE="soft0", SOFTVERBS_FAULTS="silence=3",
                   FI_WEFT_PEER_TIMEOUT="1", FI_WEFT_LINGER="0"))
    assert output == "FI_ETIMEDOUT\n"


def test_no_message_is_lost_or_reordered_while_another_thread_removes_its_sender(domain):
    server, client = domain.listen(f"{HOST}:0"), domain.endpoint()
    peer, sent = client.add_peer(server.address), [bytes([number]) for number in range(250)]

    def take():
        server.irecv_bytes().close()
        return server.recv_bytes(timeout=PATIENCE).data

    taker = Background(lambda: [take() for _ in sent])
    for data in sent:
        client.send(data, peer, timeout=PATIENCE)
        server.remove_peer(server.add_peer(client.address))
    assert taker.result() == sent
