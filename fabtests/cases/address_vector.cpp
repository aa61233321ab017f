// Address vectors, and the names that go into them.
#include <rdma/fi_cm.h>

#include <cstring>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

void table(Side& side) {
  const Node node(side);
  const Endpoint endpoints[] = {Endpoint(node), Endpoint(node), Endpoint(node)};
  const std::string names[] = {endpoints[0].name(), endpoints[1].name(), endpoints[2].name()};
  fid_av* const av = node.av.get();

  fi_addr_t addresses[2] = {FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL};
  check_status(fi_av_insert(av, (names[0] + names[1]).data(), 2, addresses, 0, nullptr), 2,
               "inserting two addresses");
  check_eq(addresses[0], 0, "the first index");
  check_eq(addresses[1], 1, "the second index");
  check_status(fi_av_insert(av, names[2].data(), 1, nullptr, 0, nullptr), 1,
               "inserting without asking for the index");
  for (fi_addr_t index = 0; index < std::size(names); ++index) {
    check_bytes(look_up(av, index), names[index], "the address looked up");
  }

  check_ok(fi_av_remove(av, &addresses[1], 1, 0), "fi_av_remove");
  check_bytes(look_up(av, 2), names[2], "the address after the one removed");
  check_eq(node.insert(names[1]), 1, "the lowest unused index");
  check_bytes(look_up(av, 1), names[1], "the address inserted again");
}

// Calls `get(buffer, &length)` with room for 4 bytes. It must report `whole` and write no more.
template <class Get>
std::string truncated_result(size_t whole, Get get) {
  constexpr size_t room = 4;
  std::string buffer(whole + guard_size, guard_byte);
  size_t length = room;
  get(buffer.data(), &length);
  check_eq(length, whole, "the length needed");
  verify_untouched(&buffer[room], buffer.size() - room);
  return buffer.substr(0, room);
}

void short_buffers(Side& side) {
  const Node node(side);
  const Endpoint ep(node);
  const std::string name = ep.name();
  const fi_addr_t address = node.insert(name);
  fid_av* const av = node.av.get();

  const auto get_name = [&](char* buffer, size_t* length) {
    check_status(fi_getname(&ep.handle(), buffer, length), -FI_ETOOSMALL, "a short fi_getname");
  };
  check_bytes(truncated_result(name.size(), get_name), name.substr(0, 4), "the truncated name");
  const auto get_entry = [&](char* buffer, size_t* length) {
    const int status = fi_av_lookup(av, address, buffer, length);
    if (status != -FI_ETOOSMALL) check_ok(status, "a short fi_av_lookup");
  };
  check_bytes(truncated_result(name.size(), get_entry), name.substr(0, 4), "the truncated entry");

  char text[256] = "";
  size_t text_size = sizeof text;
  const auto get_text = [&](char* buffer, size_t* length) {
    check(fi_av_straddr(av, name.data(), buffer, length) == buffer, "fi_av_straddr returns buf");
  };
  get_text(text, &text_size);
  check(text_size > 4, "fi_av_straddr prints the address");
  check_eq(text_size, std::strlen(text) + 1, "the size of the printed address");
  check_bytes(truncated_result(text_size, get_text).substr(0, 3), {text, 3}, "the truncated text");
}

void reinsert(Side& side) {
  for (fi_av_type type : {FI_AV_TABLE, FI_AV_MAP}) {
    const Note note(type == FI_AV_TABLE ? "FI_AV_TABLE" : "FI_AV_MAP");
    Link link(side, {.av_type = type});
    link.greet();
    check_ok(fi_av_remove(link.node.av.get(), &link.ep.peer, 1, 0), "fi_av_remove");
    link.node.barrier();
    link.node.cq.settle();
    introduce(link.node, link.ep);
    link.greet();
  }
}

}  // namespace

void add_address_vector_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm, dgram}, "av_table", table, solo);
  catalog.add({rdm, dgram}, "av_short_buffers", short_buffers, solo);
  catalog.add({rdm, dgram}, "av_reinsert", reinsert);
}

}  // namespace weft::fabtests
