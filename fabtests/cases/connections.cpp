// FI_EP_MSG connections: accepted, rejected, refused and ended.
#include <rdma/fi_cm.h>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

enum Payload : uint64_t { request_data = 1, reply_data };

size_t connection_data_limit(fid& endpoint) {
  size_t limit = 0;
  size_t length = sizeof limit;
  check_ok(fi_getopt(&endpoint, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &limit, &length),
           "FI_OPT_CM_DATA_SIZE");
  check_eq(length, sizeof limit, "the option's length");
  if (limit == 0) throw Skip{"no connection data"};
  return limit;
}

std::string make_data(size_t size, Payload id) {
  std::string data(size, '\0');
  write_pattern(data.data(), size, id);
  return data;
}

// The protocol may pad what was sent.
void verify_data(const Event& event, size_t size, Payload id) {
  check(event.data.size() >= size, "the event holds all of the connection data");
  verify_pattern(event.data.data(), size, id);
}

void expect_error(const Event& event, const Endpoint& ep) {
  check_status(-event.error, -FI_ECONNREFUSED, "the connection attempt");
  check(event.fid == &ep.handle(), "the error names its endpoint");
}

// The server's listener, whose name and limit both sides know.
struct Rendezvous {
  explicit Rendezvous(const Node& node)
      : listener(node.side.client ? nullptr : start_listening(node)),
        name(node.exchange(listener ? name_of(listener->fid) : "")) {
    const size_t mine = listener ? connection_data_limit(listener->fid) : 0;
    data_limit = mine + from_bytes<size_t>(node.exchange(to_bytes(mine)));
  }

  Fid<fid_pep> listener;
  std::string name;  // on the client
  size_t data_limit;
};

void check_peer_name(const Node& node, const Endpoint& ep) {
  char name[256];
  size_t length = sizeof name;
  check_ok(fi_getpeer(ep.get(), name, &length), "fi_getpeer");
  check(length <= sizeof name, "fi_getpeer sets the length");
  check_bytes({name, length}, node.exchange(ep.name()), "the peer's name");
}

// Sends `size` bytes of connection data each way. Receives are posted before the connection exists.
void connect_with_data(const Node& node, const Rendezvous& place, size_t size) {
  const Note note(std::to_string(size) + " bytes of connection data");
  const bool client = node.side.client;
  const size_t carried = std::min(size, place.data_limit);
  const std::string data = make_data(size, client ? request_data : reply_data);
  const Event request = client ? Event{} : expect_event(node, FI_CONNREQ, place.listener->fid);
  if (!client) verify_data(request, carried, request_data);

  const Endpoint ep =
      client ? endpoint_toward(node, place.name) : Endpoint(node, node.cq, *request.info);
  const Posted incoming = ep.receive({.size = small_size, .id = !client});
  if (client) check_ok(fi_connect(ep.get(), place.name.data(), data.data(), size), "fi_connect");
  if (!client) check_ok(fi_accept(ep.get(), data.data(), size), "fi_accept");
  const Event connected = expect_event(node, FI_CONNECTED, ep.handle());
  if (client) verify_data(connected, carried, reply_data);

  if (!client) ep.finish(incoming);  // on iWARP the side that connected must send first
  ep.finish(ep.send({.size = small_size, .id = client}));
  ep.finish(incoming);
  check_peer_name(node, ep);
  node.barrier();
}

// A new node for each connection, so that one's FI_SHUTDOWN is not taken for the next one's event.
void connection_data(Side& side) {
  for (size_t divisor : {1, 8}) {
    const Node node(side);
    const Rendezvous place(node);
    connect_with_data(node, place, place.data_limit / divisor);
  }
}

void long_connection_data(Side& side) {
  const Node node(side);
  const Rendezvous place(node);
  connect_with_data(node, place, place.data_limit + 100);
}

// The listener goes on to accept the next request.
void reject(Side& side) {
  const Node node(side);
  const Rendezvous place(node);
  if (side.client) {
    const Endpoint ep = connect_one(node, place.name);
    const Event error = next_event(node.eq.get(), node.cq);
    expect_error(error, ep);
    verify_data(error, place.data_limit, reply_data);
  } else {
    const Event request = expect_event(node, FI_CONNREQ, place.listener->fid);
    const std::string data = make_data(place.data_limit, reply_data);
    check_ok(fi_reject(place.listener.get(), request.info->handle, data.data(), data.size()),
             "fi_reject");
  }
  node.barrier();
  connect_with_data(node, place, 0);
}

// The address is one that the server has just stopped listening at.
void refused(Side& side) {
  const Node node(side);
  const std::string name = node.exchange(side.client ? "" : name_of(start_listening(node)->fid));
  node.barrier();
  if (side.client) {
    const Endpoint ep = endpoint_toward(node, name);
    const int status = fi_connect(ep.get(), name.data(), nullptr, 0);
    if (status != -FI_ECONNREFUSED) {
      check_ok(status, "fi_connect");
      expect_error(next_event(node.eq.get(), node.cq), ep);
    }
  }
  node.barrier();
}

// Outstanding receives are canceled or discarded, as the provider likes, but never succeed.
void check_canceled_or_discarded(const Node& node, const Batch& receives) {
  node.cq.settle();
  for (const Posted& receive : receives) {
    if (!receive->operation.pending()) node.cq.wait(receive->operation, FI_ECANCELED);
    receive->buffer.verify(0, 0);
  }
  forget(receives);
}

void shutdown(Side& side) {
  for (bool client_ends : {true, false}) {
    Link link(side);
    link.greet();
    if (link.client == client_ends) {
      Batch receives;
      while (receives.size() < 3) receives.push_back(link.ep.receive({.size = small_size}));
      check_ok(fi_shutdown(link.ep.get(), 0), "fi_shutdown");
      check_canceled_or_discarded(link.node, receives);
      link.node.barrier();
      link.ep.close();
    } else {
      expect_event(link.node, FI_SHUTDOWN, link.ep.handle());
      link.node.barrier();
    }
  }
}

void peer_closes(Side& side) {
  Link link(side);
  link.greet();
  side.channel.exchange("idle");
  if (link.client) {
    link.ep.close();
  } else {
    expect_event(link.node, FI_SHUTDOWN, link.ep.handle());
  }
}

}  // namespace

void add_connection_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({msg}, "connection_data", connection_data);
  catalog.add({msg}, "long_connection_data", long_connection_data);
  catalog.add({msg}, "reject", reject);
  catalog.add({msg}, "refused", refused);
  catalog.add({msg}, "shutdown", shutdown);
  catalog.add({msg}, "peer_closes", peer_closes);
}

}  // namespace weft::fabtests
