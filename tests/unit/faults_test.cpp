// SOFTVERBS_FAULTS is read once, so each hidden case here runs in a process of its own.

#include <poll.h>

#include "softverbs/profile.hpp"
#include "tests/support/soft_peer.hpp"

namespace weft::test {
namespace {

// Returns what the case wrote to standard error.
std::string run_alone(const char* hidden_case, const std::string& faults) {
  const CapturedErrors errors;
  const int status = Child([&] {
                       setenv("SOFTVERBS_FAULTS", faults.c_str(), 1);
                       dup2(STDERR_FILENO, STDOUT_FILENO);
                       return execl("/proc/self/exe", "weft-tests", hidden_case, nullptr) == 0;
                     }).status();
  INFO(errors.text());
  REQUIRE(status == 0);
  REQUIRE(errors.count("1 test case") == 1);
  return errors.text();
}

ibv_event_type next_async_event() {
  ibv_context* context = softverbs::open_device();
  pollfd ready{.fd = context->async_fd, .events = POLLIN};
  REQUIRE(eventually([&] { return poll(&ready, 1, 0) == 1; }));
  ibv_async_event event{};
  REQUIRE(softverbs::get_async_event(context, &event) == 0);
  softverbs::ack_async_event(&event);
  return event.event_type;
}

ibv_wc_status send_once(const SoftPeer& from) {
  REQUIRE(from.send(from.piece(0, 8)) == 0);
  return from.completion().status;
}

// The first send works, and the second has `status`.
void check_second_send(ibv_wc_status status) {
  softverbs::open_device();
  SoftPeer client;
  SoftPeer server;
  client.connect(server);
  for (int i = 0; i < 2; ++i) REQUIRE(server.receive(server.piece(0, 8)) == 0);
  CHECK(send_once(client) == IBV_WC_SUCCESS);
  CHECK(server.completion().status == IBV_WC_SUCCESS);
  CHECK(send_once(client) == status);
  ibv_wc completion{};
  CHECK(ibv_poll_cq(server.cq, 1, &completion) == 0);
  CHECK(next_async_event() ==
        (status == IBV_WC_WR_FLUSH_ERR ? IBV_EVENT_QP_FATAL : IBV_EVENT_PORT_ERR));
}

}  // namespace

TEST_CASE("fault: report the registration that fails", "[.]") {
  ibv_pd* pd = softverbs::alloc_pd(softverbs::open_device());
  for (int call = 1; call <= 1000; ++call) {
    ibv_mr* region = softverbs::reg_mr(pd, &call, sizeof call, 0);
    if (region == nullptr) std::fprintf(stderr, "<%d:%d>", call, errno);
    if (region != nullptr) softverbs::dereg_mr(region);
  }
  CHECK(softverbs::dealloc_pd(pd) == 0);
}

TEST_CASE("an injected fault fails the Nth call alone, and a seed repeats its choice") {
  const auto failures = [](const std::string& faults) {
    const std::string text = run_alone("fault: report the registration that fails", faults);
    return text.substr(text.find('<'), text.rfind('>') + 1 - text.find('<'));
  };
  CHECK(failures(" reg_mr=7,\r") == "<7:" + std::to_string(ENOMEM) + ">");
  CHECK(failures("reg_mr=1-1000,seed=1") == failures("seed=1 reg_mr=1-1000"));
  CHECK(failures("reg_mr=1-1000,seed=1") != failures("reg_mr=1-1000,seed=2"));
}

TEST_CASE("fault: no device", "[.]") {
  CHECK(*softverbs::get_devices(nullptr) == nullptr);
  CHECK(std::string(softverbs::profile().problem).starts_with("SOFTVERBS_FAULTS takes"));
}

TEST_CASE("a list of faults that cannot be read leaves no device, and says why") {
  run_alone("fault: no device",
            GENERATE("reg_mr", "regmr=1", "reg_mr=0", "reg_mr=5-2", "memlock=8M"));
}

TEST_CASE("fault: locked memory", "[.]") {
  const Mapping memory(1 << 20);
  ibv_pd* pd = softverbs::alloc_pd(softverbs::open_device());
  ibv_mr* first = softverbs::reg_mr(pd, memory.data(), memory.size(), 0);
  REQUIRE(first != nullptr);
  CHECK((softverbs::reg_mr(pd, memory.data(), 1, 0) == nullptr && errno == ENOMEM));
  softverbs::dereg_mr(first);
  ibv_mr* second = softverbs::reg_mr(pd, memory.data(), 1, 0);
  REQUIRE(second != nullptr);
  softverbs::dereg_mr(second);
  softverbs::dealloc_pd(pd);
}

TEST_CASE("locked memory can be limited") { run_alone("fault: locked memory", "memlock=1048576"); }

TEST_CASE("fault: refused post", "[.]") {
  SoftPeer client;
  SoftPeer server;
  client.connect(server);
  CHECK(server.receive(server.piece(0, 8)) == ENOMEM);
  CHECK(server.receive(server.piece(0, 8)) == 0);
  CHECK(client.send(client.piece(0, 8)) == ENOMEM);
  CHECK(send_once(client) == IBV_WC_SUCCESS);
}

TEST_CASE("a post can be refused") { run_alone("fault: refused post", "post_send=1,post_recv=1"); }

TEST_CASE("fault: queue pair error", "[.]") { check_second_send(IBV_WC_WR_FLUSH_ERR); }

TEST_CASE("a queue pair can be put in error") {
  run_alone("fault: queue pair error", "qp_error=2");
}

TEST_CASE("fault: port down", "[.]") {
  check_second_send(IBV_WC_RETRY_EXC_ERR);
  ibv_port_attr port{};
  REQUIRE(softverbs::query_port(softverbs::open_device(), 1, &port) == 0);
  CHECK(port.state == IBV_PORT_DOWN);
}

TEST_CASE("the port can be taken down") { run_alone("fault: port down", "port_down=2"); }

TEST_CASE("fault: connect, send once and exit", "[.]") {
  SoftPeer client;
  client.start_connecting(loopback(static_cast<uint16_t>(std::stoi(getenv("WEFT_TEST_PORT")))));
  client.expect(RDMA_CM_EVENT_ESTABLISHED);
  REQUIRE(client.receive(client.piece(0, 8)) == 0);
  REQUIRE(client.completion().status == IBV_WC_SUCCESS);
  CHECK(send_once(client) == IBV_WC_RETRY_EXC_ERR);
}

// The peer's end of the socket closes before the next caller's request arrives, so a disconnect
// would be the first event.
TEST_CASE("a silenced peer never disconnects, and sends to it run out of retries") {
  SoftPeer server;
  const Address address = server.listen();
  setenv("WEFT_TEST_PORT", std::to_string(address.port()).c_str(), 1);
  Child peer([] {
    setenv("SOFTVERBS_FAULTS", "silence=1", 1);
    return execl("/proc/self/exe", "weft-tests", "fault: connect*", "-o", "/dev/null", nullptr) ==
           0;
  });
  server.accept();
  server.expect(RDMA_CM_EVENT_ESTABLISHED);
  REQUIRE(server.send(server.piece(0, 8), 0) == 0);
  REQUIRE(peer.status() == 0);
  CHECK(send_once(server) == IBV_WC_RETRY_EXC_ERR);

  rdma_cm_id* silent = server.id;
  SoftPeer next;
  next.start_connecting(address);
  server.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  softverbs::destroy_id(std::exchange(server.id, silent));
}

}  // namespace weft::test
