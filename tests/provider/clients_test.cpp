// The hints and the calls of clients that CI does not build, in the order that they make them.

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include <cstdlib>

#include "tests/provider/fixture.hpp"
#include "weft/fi_ext_weft.h"

namespace weft::test {
namespace {

fid_mr* add_region(Stack& stack, uint64_t& word, uint64_t key) {
  fid_mr* region = nullptr;
  REQUIRE(fi_mr_reg(stack.domain, &word, sizeof word,
                    FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE, 0, key, 0, &region,
                    nullptr) == 0);
  stack.opened.push_back(&region->fid);
  return region;
}

// It outlasts the endpoint that it is bound to.
fid_cntr* add_counter(Stack& stack) {
  fi_cntr_attr attr{.wait_obj = FI_WAIT_UNSPEC};
  fid_cntr* counter = nullptr;
  REQUIRE(fi_cntr_open(stack.domain, &attr, &counter, nullptr) == 0);
  stack.opened.insert(stack.opened.begin() + 2, &counter->fid);
  return counter;
}

// Under `weft run --as-rxm`, a test of the command sets WEFT_TEST_AS_RXM.
OwnedInfo mercurys_offer() {
  const bool as_rxm = std::getenv("WEFT_TEST_AS_RXM") != nullptr;
  const OwnedInfo hints = make_hints(FI_EP_RDM, as_rxm ? "verbs;ofi_rxm" : "weft");
  hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV | FI_MULTI_RECV;
  hints->mode = FI_ASYNC_IOV | FI_CONTEXT;
  hints->addr_format = FI_SOCKADDR_IN;
  hints->ep_attr->protocol = as_rxm ? uint32_t{FI_PROTO_RXM} : FI_PROTO_WEFT_RDM;
  hints->tx_attr->op_flags = FI_INJECT_COMPLETE;
  fi_domain_attr& domain = *hints->domain_attr;
  domain.resource_mgmt = FI_RM_ENABLED;
  domain.mr_mode =
      FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_LOCAL | FI_MR_ENDPOINT;
  domain.control_progress = domain.data_progress = FI_PROGRESS_MANUAL;
  domain.threading = FI_THREAD_SAFE;
  OwnedInfo info = query(hints.get(), 0, FI_VERSION(1, 13));
  REQUIRE(info != nullptr);
  CHECK(std::string(info->fabric_attr->prov_name) == hints->fabric_attr->prov_name);
  CHECK(info->ep_attr->protocol == hints->ep_attr->protocol);
  CHECK((info->addr_format == FI_SOCKADDR_IN && info->src_addrlen == sizeof(sockaddr_in)));
  CHECK((info->domain_attr->cq_data_size >= 4 && info->domain_attr->mr_key_size <= 8));
  return info;
}

OwnedInfo openshmems_offer() {
  const OwnedInfo hints = make_hints(FI_EP_RDM);
  hints->caps = FI_RMA | FI_ATOMIC | FI_RMA_EVENT;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints->tx_attr->inject_size = sizeof(long double);
  fi_domain_attr& domain = *hints->domain_attr;
  domain.data_progress = FI_PROGRESS_AUTO;
  domain.resource_mgmt = FI_RM_ENABLED;
  domain.mr_key_size = 1;
  domain.threading = FI_THREAD_DOMAIN;
  OwnedInfo info = query(hints.get(), 0, FI_VERSION(1, 5));
  REQUIRE(info != nullptr);
  CHECK(info->domain_attr->mr_mode == 0);
  info->domain_attr->mr_key_size = 1;
  info->caps = info->tx_attr->caps =
      FI_RMA | FI_ATOMIC | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_RMA_EVENT;
  info->tx_attr->op_flags = 0;
  return info;
}

}  // namespace

TEST_CASE("Mercury's server answers a stranger's request, and pulls its bulk data") {
  uint64_t bulk = 0x62756c6b;
  uint64_t pulled = 0;
  uint64_t reply = 0;
  std::array<std::byte, 8192> requests{};
  Rdm server(mercurys_offer());
  Rdm client(mercurys_offer());
  size_t least = 0;
  size_t size = sizeof least;
  REQUIRE(fi_getopt(&server.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, &size) == 0);
  least = 4096;
  REQUIRE(fi_setopt(&server.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, size) == 0);
  const iovec space{requests.data(), requests.size()};
  const fi_msg listen{
      .msg_iov = &space, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .context = &server};
  REQUIRE(fi_recvmsg(server.ep, &listen, FI_MULTI_RECV | FI_COMPLETION) == 0);

  const uint64_t key = fi_mr_key(add_region(client, bulk, 0));
  const Address name = client.name();
  const fi_addr_t to_server = client.insert(server.name());
  REQUIRE(fi_trecv(client.ep, &reply, sizeof reply, nullptr, to_server, 7, 0, &reply) == 0);
  REQUIRE(fi_senddata(client.ep, name.data(), name.size(), nullptr, 7, to_server, nullptr) == 0);
  const fi_cq_err_entry request = server.next(&client);
  REQUIRE((request.err == 0 && request.data == 7 && request.len == name.size()));
  REQUIRE(client.next(&server).err == 0);

  const fi_addr_t to_client = server.insert(Address::parse(request.buf, request.len).value());
  REQUIRE(fi_read(server.ep, &pulled, sizeof pulled, fi_mr_desc(add_region(server, pulled, 0)),
                  to_client, reinterpret_cast<uintptr_t>(&bulk), key, nullptr) == 0);
  REQUIRE(server.next(&client).err == 0);
  REQUIRE(fi_tsend(server.ep, &pulled, sizeof pulled, nullptr, to_client, 7, nullptr) == 0);
  CHECK(client.next(&server).op_context == &reply);
  CHECK(reply == bulk);
  REQUIRE(server.next(&client).err == 0);
  REQUIRE(fi_cancel(&server.ep->fid, &server) == 0);
  CHECK(server.next().err == FI_ECANCELED);
}

TEST_CASE("Sandia OpenSHMEM binds a transmit context and counters to an enabled endpoint") {
  constexpr int kMilliseconds = 60'000;
  uint64_t heap = 0;
  uint64_t fetched = 0;
  const uint64_t five = 5;
  Rdm origin(openshmems_offer());
  Rdm target(openshmems_offer());
  fid_cntr* arrived = add_counter(target);
  REQUIRE(fi_mr_bind(add_region(target, heap, 1), &arrived->fid, FI_REMOTE_WRITE) == 0);
  fid_stx* shared = nullptr;
  REQUIRE(fi_stx_context(origin.domain, nullptr, &shared, nullptr) == 0);
  origin.opened.push_back(&shared->fid);  // and so is closed before the endpoint
  fid_cntr* puts = add_counter(origin);
  fid_cntr* gets = add_counter(origin);
  REQUIRE(fi_ep_bind(origin.ep, &shared->fid, 0) == 0);
  REQUIRE(fi_ep_bind(origin.ep, &puts->fid, FI_WRITE) == 0);
  REQUIRE(fi_ep_bind(origin.ep, &gets->fid, FI_READ) == 0);

  const fi_addr_t peer = origin.insert(target.name());
  REQUIRE(fi_inject_write(origin.ep, &five, sizeof five, peer, 0, 1) == 0);
  REQUIRE(fi_cntr_wait(puts, 1, kMilliseconds) == 0);
  CHECK(fi_cntr_read(arrived) == 1);
  REQUIRE(fi_fetch_atomic(origin.ep, &five, 1, nullptr, &fetched, nullptr, peer, 0, 1, FI_UINT64,
                          FI_SUM, nullptr) == 0);
  REQUIRE(fi_cntr_wait(gets, 1, kMilliseconds) == 0);
  CHECK(fetched == 5);
}

TEST_CASE("without FI_RMA_EVENT, a counter bound for remote operations counts the rest") {
  Rdm sender;
  Rdm receiver;
  fid_cntr* counter = add_counter(receiver);
  REQUIRE(fi_ep_bind(receiver.ep, &counter->fid, FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE) == 0);
  sender.deliver(receiver, sender.insert(receiver.name()), 8);
  CHECK(fi_cntr_read(counter) == 1);
}

TEST_CASE("an entry that a later libfabric adds to a table answers -FI_ENOSYS") {
  Rdm rdm;
  const auto call_next = [](const auto* table) {
    return (*reinterpret_cast<int (*const*)()>(table + 1))();
  };
  CHECK(call_next(rdm.ep->ops) == -FI_ENOSYS);
  CHECK(call_next(rdm.cq->ops) == -FI_ENOSYS);
  CHECK(call_next(add_counter(rdm)->ops) == -FI_ENOSYS);
  CHECK(call_next(rdm.domain->ops) == -FI_ENOSYS);
}

}  // namespace weft::test
