#include <rdma/fi_rma.h>

#include "tests/provider/fixture.hpp"

namespace weft::test {
namespace {

fid_eq* add_eq(Stack& stack) {
  fi_eq_attr attr{};
  fid_eq* eq = nullptr;
  REQUIRE(fi_eq_open(stack.fabric, &attr, &eq, nullptr) == 0);
  stack.opened.push_back(&eq->fid);
  return eq;
}

fid_ep* add_msg_endpoint(Stack& stack, fid_eq* eq) {
  fid_ep* ep = nullptr;
  REQUIRE(fi_endpoint(stack.domain, stack.info.get(), &ep, nullptr) == 0);
  stack.opened.push_back(&ep->fid);
  REQUIRE(fi_ep_bind(ep, &eq->fid, 0) == 0);
  REQUIRE(fi_ep_bind(ep, &stack.cq->fid, FI_TRANSMIT | FI_RECV) == 0);
  return ep;
}

uint32_t next_event(fid_eq* eq) {
  uint32_t type = 0;
  std::array<void*, 16> entry{};
  REQUIRE(eventually([&] { return fi_eq_read(eq, &type, &entry, sizeof entry, 0) > 0; }));
  return type;
}

fid_ep* connect_to(SoftPeer& peer, Stack& stack, fid_eq* eq) {
  fid_ep* ep = add_msg_endpoint(stack, eq);
  REQUIRE(fi_connect(ep, peer.listen().data(), nullptr, 0) == 0);
  peer.accept();
  peer.expect(RDMA_CM_EVENT_ESTABLISHED);
  REQUIRE(next_event(eq) == FI_CONNECTED);
  return ep;
}

// Returns the server's endpoint, and the client's.
std::pair<fid_ep*, fid_ep*> connect_stacks(Stack& server, Stack& client) {
  fid_eq* servers = add_eq(server);
  fid_eq* clients = add_eq(client);
  fid_pep* listener = nullptr;
  REQUIRE(fi_passive_ep(server.fabric, server.info.get(), &listener, nullptr) == 0);
  server.opened.push_back(&listener->fid);
  REQUIRE((fi_pep_bind(listener, &servers->fid, 0) == 0 && fi_listen(listener) == 0));
  fid_ep* caller = add_msg_endpoint(client, clients);
  REQUIRE(fi_connect(caller, name_of(&listener->fid).data(), nullptr, 0) == 0);
  uint32_t type = 0;
  std::array<void*, 16> entry{};
  REQUIRE(eventually([&] { return fi_eq_read(servers, &type, &entry, sizeof entry, 0) > 0; }));
  server.info.reset(static_cast<fi_info*>(entry[offsetof(fi_eq_cm_entry, info) / sizeof(void*)]));
  fid_ep* accepted = add_msg_endpoint(server, servers);
  REQUIRE(fi_accept(accepted, nullptr, 0) == 0);
  REQUIRE((next_event(servers) == FI_CONNECTED && next_event(clients) == FI_CONNECTED));
  return {accepted, caller};
}

// Where the device has none, it checks that weft says so.
bool has_shared_receives(const Stack& stack) {
  if (usable_profile().shared_receives) return true;
  const CapturedErrors log;
  fid_ep* shared = nullptr;
  CHECK(stack.info->domain_attr->max_ep_srx_ctx == 0);
  CHECK(fi_srx_context(stack.domain, nullptr, &shared, nullptr) == -FI_ENOSYS);
  return false;
}

}  // namespace

TEST_CASE("without FI_RX_CQ_DATA, a write's CQ data takes no receive") {
  const OwnedInfo hints = make_hints(FI_EP_MSG);
  hints->caps |= FI_RMA;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->domain_attr->cq_data_size = 4;
  REQUIRE((query(hints.get()) != nullptr) == usable_profile().immediates);
  if (!usable_profile().immediates) return;
  std::vector<char> region(100'000);
  const std::vector<char> data(region.size(), 'w');
  char message = 0;
  Stack target(query(hints.get()));
  Stack initiator(query(hints.get()));
  CHECK((target.info->mode | target.info->rx_attr->mode) == 0);
  const auto [accepted, ep] = connect_stacks(target, initiator);
  fid_mr* mr = nullptr;
  REQUIRE(fi_mr_reg(target.domain, region.data(), region.size(), FI_REMOTE_WRITE, 0, 0, 0, &mr,
                    nullptr) == 0);
  target.opened.push_back(&mr->fid);
  const auto address = reinterpret_cast<uintptr_t>(region.data());
  REQUIRE(fi_recv(accepted, &message, 1, nullptr, 0, &message) == 0);

  for (const size_t size : {size_t{0}, size_t{8}, region.size()}) {
    REQUIRE(eventually([&, from = ep] {
      return fi_writedata(from, data.data(), size, nullptr, size + 1, 0, address, fi_mr_key(mr),
                          nullptr) == 0;
    }));
    const fi_cq_err_entry entry = target.next(&initiator);
    CHECK((entry.err == 0 && entry.op_context == nullptr && entry.len == size &&
           entry.data == size + 1));
    CHECK(initiator.next().err == 0);
  }
  CHECK((region == data));
  REQUIRE(fi_write(ep, "x", 1, nullptr, 0, address, fi_mr_key(mr), nullptr) == 0);
  REQUIRE(fi_send(ep, "m", 1, nullptr, 0, nullptr) == 0);
  CHECK(target.next(&initiator).op_context == &message);
  CHECK((message == 'm' && region.front() == 'x'));
}

TEST_CASE("a full shared receive context answers a negative -FI_EAGAIN") {
  Stack stack(query(make_hints(FI_EP_MSG).get()));
  if (!has_shared_receives(stack)) return;
  fi_rx_attr attr{.size = 16};
  fid_ep* shared = nullptr;
  REQUIRE(fi_srx_context(stack.domain, &attr, &shared, nullptr) == 0);
  stack.opened.push_back(&shared->fid);
  for (size_t i = 0; i < attr.size; ++i)
    REQUIRE(fi_recv(shared, nullptr, 0, nullptr, 0, nullptr) == 0);
  CHECK(fi_recv(shared, nullptr, 0, nullptr, 0, nullptr) == -FI_EAGAIN);
}

TEST_CASE("a null receive buffer may be posted with any length, as fi_shared_ctx does") {
  Stack stack(query(make_hints(FI_EP_MSG).get()));
  if (!has_shared_receives(stack)) return;
  fid_ep* shared = nullptr;
  REQUIRE(fi_srx_context(stack.domain, nullptr, &shared, nullptr) == 0);
  stack.opened.push_back(&shared->fid);
  CHECK(fi_recv(shared, nullptr, 1024, nullptr, 0, nullptr) == 0);
}

TEST_CASE("the largest queues that are offered can be opened, several times over") {
  const OwnedInfo hints = make_hints(FI_EP_MSG);
  size_t size = 1 << 20;
  for (; size >= 16; size -= size / 16) {
    hints->tx_attr->size = hints->rx_attr->size = size;
    if (query(hints.get()) != nullptr) break;
  }
  REQUIRE(size < 1 << 20);
  Stack stack(query(hints.get()));
  fid_eq* eq = add_eq(stack);
  for (int i = 0; i < 3; ++i) CHECK(fi_enable(add_msg_endpoint(stack, eq)) == 0);
}

TEST_CASE("a failed operation ends the connection for both sides") {
  Stack stack(query(make_hints(FI_EP_MSG).get()));
  fid_eq* eq = add_eq(stack);
  SoftPeer peer;
  fid_ep* ep = connect_to(peer, stack, eq);

  const CapturedErrors log;
  std::array<char, 64> room{};
  // The device is given more room than a very short receive has, and so does not fail over that.
  for (const uint32_t size : {0, 8, 64}) {
    REQUIRE(fi_recv(ep, room.data(), size, nullptr, 0, nullptr) == 0);
    REQUIRE(peer.send(peer.piece(0, size + 1)) == 0);
    CHECK(stack.next().err == FI_ETRUNC);
  }
  CHECK(next_event(eq) == FI_SHUTDOWN);
  peer.expect(RDMA_CM_EVENT_DISCONNECTED);
  CHECK(fi_inject(ep, nullptr, 0, 0) == -FI_ENOTCONN);
}

TEST_CASE("the side that accepted may be the first to send") {
  Stack stack(query(make_hints(FI_EP_MSG).get()));
  SoftPeer peer;
  fid_ep* ep = connect_to(peer, stack, add_eq(stack));
  uint64_t room = 0;
  REQUIRE(fi_recv(ep, &room, sizeof room, nullptr, 0, nullptr) == 0);
  REQUIRE(peer.send(peer.piece(0, sizeof room)) == 0);
  CHECK(stack.next().len == sizeof room);
}

TEST_CASE("CQ data is carried, or else refused without harm to the connection") {
  Stack stack(query(make_hints(FI_EP_MSG).get()));
  SoftPeer peer;
  fid_ep* ep = connect_to(peer, stack, add_eq(stack));
  const CapturedErrors log;
  REQUIRE(peer.receive(peer.piece(0, 8)) == 0);
  const bool carried = usable_profile().immediates;
  REQUIRE(fi_injectdata(ep, nullptr, 0, 7, 0) == (carried ? 0 : -FI_ENOSYS));
  if (!carried) REQUIRE(fi_inject(ep, nullptr, 0, 0) == 0);
  const ibv_wc arrival = peer.completion();
  CHECK(arrival.status == IBV_WC_SUCCESS);
  CHECK(((arrival.wc_flags & IBV_WC_WITH_IMM) != 0) == carried);
}

TEST_CASE("fi_shutdown is reported on our own side too") {
  Stack stack(query(make_hints(FI_EP_MSG).get()));
  fid_eq* eq = add_eq(stack);
  SoftPeer peer;
  fid_ep* ep = connect_to(peer, stack, eq);
  REQUIRE(fi_shutdown(ep, 0) == 0);
  CHECK(next_event(eq) == FI_SHUTDOWN);
}

// Nothing is sent: soft0 has no network, and the address is one reserved for documentation.
TEST_CASE("on soft0, a peer on another host is unreachable, and one log line says why") {
  const Address remote = Address::from_host(bytes_of(htonl(0xCB007101)), 7);
  const CapturedErrors log;
  SECTION("MSG") {
    Stack stack(query(make_hints(FI_EP_MSG).get()));
    fid_ep* ep = add_msg_endpoint(stack, add_eq(stack));
    CHECK(fi_connect(ep, remote.data(), nullptr, 0) == -FI_EHOSTUNREACH);
  }
  SECTION("RDM") {
    const Rdm rdm;
    const fi_addr_t peer = rdm.insert(remote);
    CHECK(fi_tinject(rdm.ep, "x", 1, peer, 0) == -FI_EHOSTUNREACH);
    CHECK(fi_tsend(rdm.ep, "x", 1, nullptr, peer, 0, nullptr) == -FI_EHOSTUNREACH);
  }
  CHECK(log.count("cannot reach 203.0.113.1:7: no RDMA device was found") == 1);
  CHECK(log.count(":weft:core:") == 1);
}

}  // namespace weft::test
