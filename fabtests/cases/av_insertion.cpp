// The other ways into an address vector, and failures on the way.
#include <arpa/inet.h>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

void need_ip_addresses(const Node& node) {
  if (node.info->addr_format != FI_SOCKADDR_IN) throw Skip{"addresses are not FI_SOCKADDR_IN"};
}

// The peer is inserted by host and port, and then in the FI_ADDR_STR form. Both reach it.
void insert_by_service(Side& side) {
  Link link(side);
  need_ip_addresses(link.node);
  fid_av* const av = link.node.av.get();
  const std::string name = look_up(av, link.ep.peer);
  const auto address = from_bytes<sockaddr_in>(name);
  char host[INET_ADDRSTRLEN];
  inet_ntop(AF_INET, &address.sin_addr, host, sizeof host);
  const std::string port = std::to_string(ntohs(address.sin_port));
  const std::string url = std::string("fi_sockaddr_in://") + host + ':' + port;
  for (bool whole : {false, true}) {
    const Note note(whole ? url : host);
    check_ok(fi_av_remove(av, &link.ep.peer, 1, 0), "fi_av_remove");
    link.node.barrier();
    link.node.cq.settle();
    check_status(fi_av_insertsvc(av, whole ? url.c_str() : host, whole ? nullptr : port.c_str(),
                                 &link.ep.peer, 0, nullptr),
                 1, "fi_av_insertsvc");
    check_bytes(look_up(av, link.ep.peer), name, "the address looked up");
    link.greet();
  }
}

// Far more than the AV was told to expect. Nothing is sent to these addresses.
void insert_symmetric(Side& side) {
  const Node node(side);
  need_ip_addresses(node);
  const Fid<fid_av> av = open_av(node.domain.get(), {.type = FI_AV_TABLE, .count = 4});
  constexpr size_t ports = 100;
  std::vector<fi_addr_t> addresses(3 * ports, FI_ADDR_NOTAVAIL);
  check_status(
      fi_av_insertsym(av.get(), "127.0.0.1", 3, "5000", ports, addresses.data(), 0, nullptr),
      3 * ports, "fi_av_insertsym");
  for (size_t i = 0; i < addresses.size(); ++i) {
    check_eq(addresses[i], i, "the index");
    const auto entry = from_bytes<sockaddr_in>(look_up(av.get(), i));
    check_eq(ntohl(entry.sin_addr.s_addr), INADDR_LOOPBACK + i / ports, "the host");
    check_eq(ntohs(entry.sin_port), 5000 + i % ports, "the port");
  }
  check_ok(fi_av_remove(av.get(), &addresses[10], ports, 0), "removing several addresses");
  sockaddr_in entry{};
  size_t length = sizeof entry;
  check_refused(fi_av_lookup(av.get(), 10, &entry, &length), "looking up a removed address");
}

// Two endpoints' names, with one between them that is in no known format.
struct MixedNames {
  explicit MixedNames(const Node& node) : first(node), last(node) {}

  std::string bytes() const {
    return first.name() + std::string(first.name().size(), '\xff') + last.name();
  }

  void check_inserted(fid_av* av) const {
    check_bytes(look_up(av, addresses[0]), first.name(), "the address before the bad one");
    check_eq(addresses[1], FI_ADDR_NOTAVAIL, "the bad address");
    check_bytes(look_up(av, addresses[2]), last.name(), "the address after the bad one");
  }

  Endpoint first;
  Endpoint last;
  fi_addr_t addresses[3] = {7, 7, 7};
};

void insert_with_errors(Side& side) {
  const Node node(side);
  MixedNames names(node);
  int errors[3] = {-1, 0, -1};
  check_status(
      fi_av_insert(node.av.get(), names.bytes().data(), 3, names.addresses, FI_SYNC_ERR, errors), 2,
      "fi_av_insert");
  check(errors[0] == 0 && errors[1] != 0 && errors[2] == 0, "only the bad address has an error");
  names.check_inserted(node.av.get());
  check_ok(fi_av_insert(node.av.get(), names.bytes().data(), 0, nullptr, 0, nullptr),
           "inserting nothing");
}

// A provider need not insert asynchronously, but then must not accept the flag.
void insert_with_events(Side& side) {
  const Node node(side);
  const Fid<fid_eq> eq = open_eq(node.fabric.get(), FI_WAIT_UNSPEC);
  fi_av_attr attr{.type = FI_AV_TABLE, .flags = FI_EVENT};
  fid_av* opened = nullptr;
  const int status = fi_av_open(node.domain.get(), &attr, &opened, nullptr);
  if (status != 0) return check_refused(status, "opening an AV with FI_EVENT");
  const Fid<fid_av> av(opened);
  MixedNames names(node);
  const std::string bytes = names.bytes();
  const auto insert = [&] {
    return fi_av_insert(av.get(), bytes.data(), 3, names.addresses, 0, &names);
  };
  check_status(insert(), -FI_ENOEQ, "inserting with no EQ");
  check_ok(av->fid.ops->bind(&av->fid, &eq->fid, 0), "binding an EQ");
  check_ok(insert(), "an asynchronous insertion");
  uint32_t type = 0;
  fi_eq_entry entry{};
  const auto read = [&] {
    return fi_eq_sread(eq.get(), &type, &entry, sizeof entry, milliseconds_left(), 0);
  };
  check_status(read(), -FI_EAVAIL, "fi_eq_sread");
  fi_eq_err_entry error{};
  check_status(fi_eq_readerr(eq.get(), &error, 0), sizeof error, "fi_eq_readerr");
  check(error.context == &names && error.data == 1, "the error names the call and the address");
  check_status(read(), sizeof entry, "fi_eq_sread");
  check_eq(type, FI_AV_COMPLETE, "the event's type");
  check(entry.context == &names && entry.data == 2,
        "the event names the call and counts successes");
  names.check_inserted(av.get());
}

void unspecified_type(Side& side) {
  const Node node(side, {.av_type = FI_AV_UNSPEC});
  fi_av_attr attr{.type = FI_AV_UNSPEC};
  const Fid<fid_av> av = open_fid<fid_av>("fi_av_open", [&](auto** opened) {
    return fi_av_open(node.domain.get(), &attr, opened, nullptr);
  });
  check(attr.type == FI_AV_TABLE || attr.type == FI_AV_MAP, "the type chosen is reported");
}

// An index that passes to another peer must not keep leading to the old one.
void reused_index(Side& side) {
  Link link(side);
  link.greet();
  const Endpoint other(link.node);
  const std::string name = link.node.exchange(other.name());
  if (link.client) {
    const fi_addr_t index = link.ep.peer;
    check_ok(fi_av_remove(link.node.av.get(), &link.ep.peer, 1, 0), "fi_av_remove");
    link.ep.peer = link.node.insert(name);
    check_eq(link.ep.peer, index, "the lowest unused index");
  }
  const Endpoint& ep = link.client ? link.ep : other;
  ep.finish(post_steps(ep, {{numbered(1)}}, Arrival::expected));
  link.node.barrier();
}

}  // namespace

void add_av_insertion_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm}, "av_insertsvc", insert_by_service);
  catalog.add({rdm}, "av_insertsym", insert_symmetric, solo);
  catalog.add({rdm}, "av_sync_err", insert_with_errors, solo);
  catalog.add({rdm}, "av_event", insert_with_events, solo);
  catalog.add({rdm, dgram}, "av_unspecified", unspecified_type, solo);
  catalog.add({rdm, dgram}, "av_reused_index", reused_index);
}

}  // namespace weft::fabtests
