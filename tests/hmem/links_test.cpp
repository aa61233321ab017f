// Device memory over links that break, and over several ports.

#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include <fstream>

#include "tests/faults/switchboard.hpp"
#include "tests/hmem/party.hpp"
#include "tests/support/stat_socket.hpp"
#include "util/backoff.hpp"

namespace weft::hmem_test {
namespace {

constexpr size_t kHuge = 4 << 20;
// A process that has its result may still have to resend.
constexpr Recipe kUnattended{.progress = FI_PROGRESS_AUTO};

std::array<uint64_t, 2> bytes_on_ports(Party& party) {
  return party.with([](Client& /*self*/) {
    const stat_wire::Answer answer = test::ask_stat(test::own_stat_socket()).value();
    const auto of = [&](size_t port) {
      return answer.ports[port].bytes_in + answer.ports[port].bytes_out;
    };
    return std::array{of(0), of(1)};
  });
}

// Side links and keys come in their own time.
void await_share(Party& party, int percent, const std::function<Moved()>& transfer) {
  faults::await("the second port has its share", [&] {
    const uint64_t before = bytes_on_ports(party)[1];
    const Moved moved = transfer();
    REQUIRE(moved.succeeded());
    REQUIRE(moved.initiator.counts.host_bytes + moved.target.counts.host_bytes == 0);
    return std::lround(100.0 * static_cast<double>(bytes_on_ports(party)[1] - before) / kHuge) ==
           percent;
  });
}

// A region that is made while descriptors are scarce gives up its dmabuf, which another port needs.
Buffer on_first_port_only(Party& party) {
  return party.with([](Client& self) {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    const rlimit scarce{static_cast<rlim_t>(Fd(dup(0), "dup").get()) + 8, files.rlim_max};
    setrlimit(RLIMIT_NOFILE, &scarce);
    const Buffer made = self.allocate(Place::kDevice, kHuge);
    setrlimit(RLIMIT_NOFILE, &files);
    return made;
  });
}

void forbid_cuda(Client& self) {
  faults::succeed(self.set_option(kCudaApiPermitted, false), "forbidding CUDA's calls");
}

// For a process that has no thread yet.
void put_gpu_on_node(int node) {
  const std::string user = "0 " + std::to_string(getuid()) + " 1";
  const std::string group = "0 " + std::to_string(getgid()) + " 1";
  if (unshare(CLONE_NEWNS) != 0) {
    faults::succeed(unshare(CLONE_NEWUSER | CLONE_NEWNS), "unshare");
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << user;
    std::ofstream("/proc/self/gid_map") << group;
  }
  faults::succeed(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr),
                  "making mounts private");
  faults::succeed(mount("none", "/sys/bus", "tmpfs", 0, nullptr), "hiding /sys/bus");
  const std::filesystem::path gpu = "/sys/bus/pci/devices/0000:fe:00.0";
  std::filesystem::create_directories(gpu);
  std::ofstream(gpu / "numa_node") << node;
}

}  // namespace

TEST_CASE("transfers of device memory outlast their links", "[stand-in]") {
  const std::string gpu = GENERATE("STAND_IN_GPU=", "STAND_IN_GPU=no_dmabuf");
  size_t repairs = 0;
  for (const int nth : {3, 8, 13, 21, 34, 55}) {
    CAPTURE(gpu, nth);
    const Environment faulty{gpu, "SOFTVERBS_FAULTS=qp_error=" + std::to_string(nth)};
    Party a(faulty, kUnattended);
    Party b(faulty, kUnattended);
    for (const size_t size : {size_t{100}, size_t{300'000}, size_t{5000}, size_t{70'000}}) {
      const Buffer local = a.on_device(size);
      const Buffer remote = b.on_device(size);
      CHECK(send(a, {local}, b, {remote}, {.flags = FI_DELIVERY_COMPLETE}).succeeded());
      CHECK(access(FI_WRITE, a, {local}, b, remote).succeeded());
      CHECK(access(FI_READ, a, {local}, b, remote).succeeded());
    }
    repairs += a.count_in_log("reconnected to");
  }
  CHECK(repairs >= 3);
}

TEST_CASE("device memory is striped, and fails over", "[stand-in]") {
  const faults::Switchboard board;
  Party a(board.host(1, {"25", "25"}), kUnattended);
  Party b(board.host(2, {"25", "25"}), kUnattended);
  const Buffer local = a.on_device(kHuge);
  const Buffer remote = b.on_device(kHuge);
  await_share(b, 50, [&] { return send(a, {local}, b, {remote}); });
  for (const uint64_t direction : {FI_WRITE, FI_READ})
    await_share(a, 50, [&] { return access(direction, a, {local}, b, remote); });

  board.fail(1, 0, GENERATE("down", "cut"));
  await_share(a, 100, [&] { return access(FI_READ, a, {local}, b, remote); });
  CHECK(access(FI_WRITE, a, {local}, b, remote).succeeded());
  CHECK(send(b, {b.on_device(8)}, a, {local}, {.flags = FI_DELIVERY_COMPLETE}).succeeded());
  CHECK(send(a, {local}, b, {remote}).succeeded());
}

TEST_CASE("after a failover, RMA reaches a region that the new port cannot", "[stand-in]") {
  const faults::Switchboard board;
  Party a(board.host(1, {"25", "25"}), kUnattended);
  Party b(board.host(2, {"25", "25"}), kUnattended);
  const Buffer local = a.on_device(kHuge);
  const Buffer remote = on_first_port_only(b);
  REQUIRE(access(FI_WRITE, a, {local}, b, remote).target.counts.host_bytes == 0);

  board.fail(1, 0, "down");
  REQUIRE(
      send(a, {a.on_device(8)}, b, {b.on_device(8)}, {.flags = FI_DELIVERY_COMPLETE}).succeeded());
  for (const uint64_t direction : {FI_WRITE, FI_READ}) {
    const Moved moved = access(direction, a, {local}, b, remote);
    CHECK(moved.succeeded());
    // The target's progress thread may begin before the target has begun to count.
    CHECK(moved.initiator.counts.host_bytes == kHuge);
  }
}

TEST_CASE("so does RMA that was under way, whichever end's memory that is", "[stand-in]") {
  const bool is_targets = GENERATE(true, false);
  const uint64_t direction = GENERATE(FI_WRITE, FI_READ);
  CAPTURE(is_targets, direction);
  const faults::Switchboard board;
  Party a(board.host(1, {"25", "25"}), kUnattended);
  Party b(board.host(2, {"25", "25"}), kUnattended);
  const Buffer local = is_targets ? a.on_device(kHuge) : on_first_port_only(a);
  const Buffer region = is_targets ? on_first_port_only(b) : b.on_device(kHuge);
  REQUIRE(send(a, {local}, b, {b.on_device(kHuge)}).succeeded());
  const fi_rma_iov remote =
      b.with([=](Client& self) { return self.fill({region}, 1), region.for_peers(); });
  const fi_addr_t peer = a.index_of(b);

  b.stop();  // so that the initiator hears nothing of the failure before it has posted
  board.fail(2, 0, "down");
  a.with([=](Client& self) { self.fill({local}, 2); });
  REQUIRE(a.with([=](Client& self) {
    return self.post_access(direction, {local}, peer, remote, 0);
  }) == 0);
  b.resume();
  CHECK(a.with([](Client& self) { return self.wait(); }) == 0);
  const uint64_t seed = direction == FI_READ ? 1 : 2;
  CHECK(a.with([=](Client& self) { return self.has({local}, seed, kHuge); }));
  CHECK(b.with([=](Client& self) { return self.has({region}, seed, kHuge); }));
}

TEST_CASE("where only the NIC may copy, a transfer outlasts an outage of the only port",
          "[stand-in]") {
  const bool returns = GENERATE(true, false);
  const faults::Switchboard board;
  const Environment timeout{returns ? "FI_WEFT_PEER_TIMEOUT=30" : "FI_WEFT_PEER_TIMEOUT=1"};
  Party a(board.host(1, {"25"}), kUnattended);
  Party b(board.host(2, {"25"}, timeout), kUnattended, forbid_cuda);
  const Buffer source = a.on_device(100);
  const Buffer sink = b.on_device(100);
  REQUIRE(a.with([=, peer = a.index_of(b)](Client& self) {
    return self.fill({source}, 1), self.send({source}, peer, FI_DELIVERY_COMPLETE);
  }) == 0);
  board.fail(2, 0, "down");
  faults::await("the port is down", [&] {
    return b.with([](Client& /*self*/) {
      return test::ask_stat(test::own_stat_socket()).value().ports[0].is_up == 0;
    });
  });
  b.begin([=](Client& self) { return self.post_receive({sink}) + self.wait(); });
  if (returns) {
    CHECK_FALSE(poll_until(Deadline(std::chrono::seconds(1)), [&] { return b.has_finished(); }));
    board.restore_all();
  }
  CHECK(b.finish<int>() == (returns ? 0 : FI_EIO));
  CHECK(b.with([=](Client& self) { return self.has({sink}, 1, 100); }) == returns);
  board.restore_all();
}

TEST_CASE("a write with FI_DELIVERY_COMPLETE is read back from the GPU", "[stand-in]") {
  const size_t size = GENERATE(8, 100'000);
  Party a(kOnNic);
  Party b(kOnNic);
  const Buffer local = a.allocate(Place::kHost, size);
  const auto bytes_read = [&](const Buffer& region, uint64_t level) {
    const auto so_far = [](Client& /*self*/) {
      return test::ask_stat(test::own_stat_socket()).value().ports[0].bytes_in;
    };
    const uint64_t before = a.with(so_far);
    const Moved moved = access(FI_WRITE, a, {local}, b, region, {.level = level});
    REQUIRE((moved.succeeded() && moved.target.counts.host_bytes == 0));
    return a.with(so_far) - before;
  };
  const Buffer remote = b.on_device(size);
  CHECK(bytes_read(remote, FI_DELIVERY_COMPLETE) == 1);
  CHECK(bytes_read(remote, FI_TRANSMIT_COMPLETE) == 0);
}

TEST_CASE("such a write to a region that allows no reads is copied by its target", "[stand-in]") {
  constexpr size_t kSize = 100'000;
  Party a(kOnNic);
  Party b(kOnNic, {.access = FI_REMOTE_WRITE});
  const Buffer local = a.on_device(kSize);
  const Buffer remote = b.on_device(kSize);
  for (const uint64_t level : {FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE}) {
    const Moved moved = access(FI_WRITE, a, {local}, b, remote, {.level = level});
    CHECK(moved.succeeded());
    CHECK(moved.target.counts.host_bytes == (level == FI_DELIVERY_COMPLETE ? kSize : 0));
  }
}

TEST_CASE("a large transfer takes the port nearest its GPU", "[stand-in]") {
  const faults::Switchboard board;
  // Naming both devices has them share transfers, wherever the CPUs are.
  Party a(board.host(1, {"25:0", "25:1"}, {"FI_WEFT_DEVICE=soft1,soft2"}), {}, nullptr,
          [] { put_gpu_on_node(1); });
  Party b(board.host(2, {"25", "25"}), kUnattended);
  const Buffer local = a.on_device(kHuge);
  const Buffer remote = b.on_device(kHuge);
  await_share(b, 100, [&] { return send(a, {local}, b, {remote}); });
  await_share(a, 100, [&] { return access(FI_WRITE, a, {local}, b, remote); });
}

TEST_CASE("the port nearest the thread's GPU is listed first", "[stand-in]") {
  const faults::Switchboard board;
  const int node = GENERATE(0, 1);
  faults::Process process(board.host(1, {"25:0", "25:1"}));
  CHECK(process.call([=](faults::Resident& /*none*/) {
    put_gpu_on_node(node);
    choose_cuda_device();
    return Client::offers({}, nullptr)->domain_attr->name[4] - '1';
  }) == node);
}

}  // namespace weft::hmem_test
