// What the host's process does around weft: forking, limits, containers, and sharing a port.

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>

#include "tests/faults/actor.hpp"
#include "tests/faults/device.hpp"
#include "tests/support/skip.hpp"
#include "util/backoff.hpp"

namespace weft::faults {
namespace {

// Closes the actor's node, calls `change` in its process, and opens another.
template <class Fn>
void reopen(Actor& actor, Fn change, const Shape& shape = {}) {
  actor.window = actor.call([=](Resident& resident) {
    resident.node.reset();
    change();
    return resident.node.emplace(shape).window;
  });
  actor.name = actor.with([](Node& node) { return node.name(); });
}

// A child of the actor's that calls nothing, and outlives it.
class ForkedHelper {
 public:
  explicit ForkedHelper(Actor& parent) : pid_(parent.call([](Resident&) { return start(); })) {}
  ForkedHelper(const ForkedHelper&) = delete;
  ~ForkedHelper() { kill(pid_, SIGKILL); }

  pid_t pid() const { return pid_; }

 private:
  // Returns once the child is past fork().
  static pid_t start() {
    const Fd running(eventfd(0, EFD_NONBLOCK), "eventfd");
    const pid_t child = fork();
    expect(child >= 0, "fork succeeds");
    if (child == 0) {
      eventfd_write(running.get(), 1);
      close(running.get());
      std::this_thread::sleep_for(5 * kPatience);
      _exit(0);
    }
    eventfd_t count = 0;
    await("the helper runs", [&] { return eventfd_read(running.get(), &count) == 0; });
    return child;
  }

  pid_t pid_;
};

// What a process's descriptors refer to, such as socket:[4242].
std::multiset<std::string> open_files(pid_t pid) {
  std::multiset<std::string> files;
  std::error_code gone;
  for (const auto& file :
       std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/fd")) {
    files.insert(std::filesystem::read_symlink(file, gone));
  }
  return files;
}

void limit_file_size(rlim_t bytes) {
  const rlimit limit{bytes, bytes};
  expect(setrlimit(RLIMIT_FSIZE, &limit) == 0, "the limit can be set");
}

// Whether a node opens in this process, which must survive the attempt.
bool opens_node(Process& process) {
  return process.call([](Resident& resident) {
    try {
      resident.node.emplace();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  });
}

void become_user(uid_t user) {
  expect(setresuid(user, user, user) == 0, "the user changes");
  prctl(PR_SET_DUMPABLE, 1);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

bool allows_user_namespaces() {
  return Process().call([](Resident&) {
    const uid_t user = geteuid();
    return unshare(CLONE_NEWUSER) == 0 &&
           (std::ofstream("/proc/self/uid_map") << "0 " << user << " 1" << std::endl).good();
  });
}

// As a rootless container does. The kernel refuses until the closed node's threads have gone.
void enter_user_namespace(uid_t inside) {
  const uid_t outside = geteuid();
  await("a user namespace is made", [] { return unshare(CLONE_NEWUSER) == 0; });
  std::ofstream("/proc/self/uid_map") << inside << ' ' << outside << " 1\n";
  expect(geteuid() == inside, "the user is mapped");
}

void check_all_transfers(Actor& from, Actor& to) {
  CHECK(delivers(from, to));
  CHECK(delivers(from, to, kLarge));
  const Operation write{.kind = Kind::kWrite,
                        .peer = from(to),
                        .size = kLarge,
                        .flags = FI_DELIVERY_COMPLETE,
                        .data = 7,
                        .window = to.window};
  CHECK(from.run(write).good());
  Operation read = write;
  read.kind = Kind::kRead;
  read.flags = 0;
  CHECK(from.run(read).good());
}

}  // namespace

TEST_CASE("a forked helper keeps neither its killed parent's connections nor its port", "[nic]") {
  Actor peer({"FI_WEFT_PEER_TIMEOUT=3600"});
  Actor parent;
  REQUIRE(delivers(peer, parent));
  const ForkedHelper helper(parent);
  REQUIRE(delivers(parent, peer));
  const Ticket send = peer.post({Kind::kSend, peer(parent), kLarge});
  parent.kill();
  Actor successor({}, {.port = parent.name.port()});
  CHECK(peer.wait(send).error == FI_ECONNRESET);
  CHECK(delivers(peer, successor));
}

TEST_CASE("a forked helper keeps no MSG connection of its killed parent's", "[nic]") {
  Actor client({"FI_WEFT_PEER_TIMEOUT=3600"}, {.type = FI_EP_MSG});
  Actor server({}, {.type = FI_EP_MSG});
  const Address address = server.with([](Node& node) { return node.listen(); });
  client.with([=](Node& node) { node.connect(address); });
  server.with([](Node& node) { node.accept(); });
  REQUIRE(client.next_event().type == FI_CONNECTED);
  const ForkedHelper helper(server);
  server.kill();
  Actor successor({}, {.type = FI_EP_MSG, .port = address.port()});
  CHECK(successor.with([](Node& node) { return node.listen(); }) == address);
  CHECK(client.next_event().type == FI_SHUTDOWN);
}

// The numbers stay taken, by empty epoll instances.
TEST_CASE("a forked helper inherits none of weft's descriptors", "[nic]") {
  const Shape shape{.type = GENERATE(FI_EP_RDM, FI_EP_DGRAM)};
  if (shape.type == FI_EP_DGRAM && on_iwarp()) return;
  Actor parent({}, shape);
  parent.call([](Resident& resident) { resident.node.reset(); });
  const std::multiset<std::string> own =
      open_files(parent.call([](Resident&) { return getpid(); }));
  reopen(
      parent, [] {}, shape);
  const Ticket receive = parent.post({Kind::kReceive});
  REQUIRE(parent.run({Kind::kSend, parent(parent)}).good());
  REQUIRE(parent.wait(receive).good());
  const ForkedHelper helper(parent);
  // The helper's own eventfd is the last thing that it closes.
  std::string kept;
  poll_until(Deadline(std::chrono::seconds(10)), [&] {
    kept.clear();
    const std::multiset<std::string> files = open_files(helper.pid());
    for (const std::string& file : files) {
      const bool wefts =
          files.count(file) > own.count(file) || file.find("infiniband") != file.npos;
      if (wefts && file != "anon_inode:[eventpoll]") kept += file + ' ';
    }
    return kept.empty();
  });
  INFO(kept);
  CHECK(kept.empty());
}

TEST_CASE("endpoints work under a file size limit") {
  const rlim_t limit = GENERATE(3 << 20, 8 << 20);
  Actor limited;
  Actor unlimited;
  reopen(limited, [=] { limit_file_size(limit); });
  check_all_transfers(limited, unlimited);
  check_all_transfers(unlimited, limited);
  // This key's entry lies beyond the end of the shortened segment.
  const Window stray{limited.window.address, 0xFFFFC000};
  CHECK(unlimited.run({.kind = Kind::kRead, .peer = unlimited(limited), .window = stray}).error ==
        FI_EACCES);
}

TEST_CASE("a file size limit that is too low gives an error that names it") {
  Actor actor;
  SECTION("when opening") {
    actor.call([](Resident& resident) { resident.node.reset(), limit_file_size(1 << 20); });
    CHECK_FALSE(opens_node(actor));
  }
  SECTION("when connecting") {
    Actor peer;
    actor.call([](Resident&) { limit_file_size(64 << 10); });
    // In shared memory, the one that is called makes the segment.
    Actor& caller = through_shared_memory() ? peer : actor;
    const fi_addr_t called = caller(through_shared_memory() ? actor : peer);
    const Outcome outcome = caller.run({Kind::kSend, called, 8, 0, FI_DELIVERY_COMPLETE});
    CHECK(outcome.failed() == !through_shared_memory());
  }
  SECTION("when registering") {
    reopen(actor, [] { limit_file_size(3 << 20); });
    actor.with([](Node& node) {
      fid_mr* region = nullptr;
      for (uint64_t key = 2; fi_mr_reg(node.domain, node.memory.data(), 8, FI_REMOTE_READ, 0, key,
                                       0, &region, nullptr) == 0;
           ++key) {
        node.objects.all.push_back(&region->fid);
        expect(key < 30000, "the keys run out");
      }
    });
  }
  INFO(actor.log());
  CHECK(actor.count_in_log("ulimit -f") != 0);
}

// 65534 is also what a user namespace calls every user that it does not map.
TEST_CASE("one user's processes communicate between the host and a rootless container") {
  if (!allows_user_namespaces()) return test::report_skip("this host allows no user namespace");
  const uid_t inside = GENERATE(4242, 65534);
  Actor host;
  Actor container;
  reopen(container, [=] { enter_user_namespace(inside); });
  Actor& first = GENERATE(false, true) ? host : container;
  Actor& second = &first == &host ? container : host;
  check_all_transfers(first, second);
  check_all_transfers(second, first);
}

TEST_CASE("another user is refused, and both logs say so") {
  if (geteuid() != 0) return test::report_skip("becoming another user takes root");
  if (!allows_user_namespaces()) return test::report_skip("this host allows no user namespace");
  Actor ours;
  Actor stranger;
  SECTION("on the host") {
    reopen(stranger, [] { become_user(4243); });
  }
  SECTION("with our uid in a container") {
    reopen(stranger, [] { become_user(4243), enter_user_namespace(0); });
  }
  SECTION("when each has the uid that stands for the other") {
    reopen(ours, [] { become_user(4242), enter_user_namespace(65534); });
    reopen(stranger, [] { become_user(4243), enter_user_namespace(65534); });
  }
  CHECK(stranger.run({Kind::kSend, stranger(ours), 8, 0, FI_DELIVERY_COMPLETE}).error ==
        FI_ECONNREFUSED);
  CHECK(ours.run({Kind::kSend, ours(stranger), 8, 0, FI_DELIVERY_COMPLETE}).error ==
        FI_ECONNREFUSED);
  CHECK(ours.count_in_log("another user") == 1);
  CHECK(stranger.count_in_log("another user") == 1);
}

TEST_CASE("servers with one port on different addresses each get their own messages") {
  const fi_ep_type type = GENERATE(FI_EP_RDM, FI_EP_DGRAM);
  if (type == FI_EP_DGRAM && on_iwarp()) return;
  Actor first({}, {.type = type});
  Actor second({"WEFT_TEST_ADDRESS=127.0.0.2"}, {.type = type, .port = first.name.port()});
  Actor client({}, {.type = type});
  REQUIRE(first.name != second.name);
  const Ticket at_first = first.post({Kind::kReceive});
  const Ticket at_second = second.post({Kind::kReceive});
  client.post({.peer = client(second), .data = 2});
  client.post({.peer = client(first), .data = 1});
  CHECK(first.wait(at_first).data == 1);
  CHECK(second.wait(at_second).data == 2);
  if (type != FI_EP_RDM) return;
  CHECK(delivers(first, second));
  CHECK(delivers(second, first));
}

// On a NIC the domain is opened with every device allowed, so the endpoint has shared memory too.
TEST_CASE("an endpoint with both channels shares its port with a server at another address",
          "[nic]") {
  Actor server({"FI_WEFT_DEVICE=soft0", "WEFT_TEST_ADDRESS=127.0.0.2"});
  Actor client({"FI_WEFT_DEVICE=soft0"});
  for (Actor* actor : {&server, &client}) reopen(*actor, [] { unsetenv("FI_WEFT_DEVICE"); });
  Actor both_channels;
  both_channels.name = both_channels.call([port = server.name.port()](Resident& resident) {
    Node& node = *resident.node;
    const OwnedInfo info = find_info({.port = port});
    unsetenv("FI_WEFT_DEVICE");
    node.domain = node.objects.open<fid_domain>(
        "fi_domain", [&](auto out) { return fi_domain(node.fabric, info.get(), out, nullptr); });
    fi_cq_attr cq{.format = FI_CQ_FORMAT_TAGGED};
    fi_av_attr av{};
    node.cq = node.objects.open<fid_cq>(
        "fi_cq_open", [&](auto out) { return fi_cq_open(node.domain, &cq, out, nullptr); });
    node.av = node.objects.open<fid_av>(
        "fi_av_open", [&](auto out) { return fi_av_open(node.domain, &av, out, nullptr); });
    node.add_endpoint(info.get());
    return node.name();
  });
  REQUIRE(both_channels.name.port() == server.name.port());
  CHECK(delivers(client, both_channels));
  CHECK(delivers(client, server));
}

}  // namespace weft::faults
