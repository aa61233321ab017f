// Peers in shared memory that die, stop or are refused in the middle of a copy by the kernel. These
// cases need WEFT_TEST_SHARED_MEMORY=1.

#include <sys/syscall.h>
#include <sys/uio.h>

#include <csignal>
#include <fstream>

#include "tests/faults/actor.hpp"
#include "util/uninstrumented.hpp"

namespace {

// What becomes of this process when it goes to write into another.
enum class Fate { kCopies, kIsRefused, kStops };
std::atomic<Fate> fate = Fate::kCopies;  // a progress thread copies too
std::atomic<bool> may_read = true;

ssize_t refuse() { return errno = EPERM, -1; }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved
ssize_t process_vm_writev(pid_t process, const iovec* local, size_t locals, const iovec* remote,
                          size_t remotes, unsigned long flags) noexcept {
  if (fate != Fate::kCopies) dprintf(STDERR_FILENO, "has met its fate\n");
  if (fate == Fate::kIsRefused) return refuse();
  if (fate.exchange(Fate::kCopies) == Fate::kStops) raise(SIGSTOP);
  return syscall(SYS_process_vm_writev, process, local, locals, remote, remotes, flags);
}

ssize_t process_vm_readv(pid_t process, const iovec* local, size_t locals, const iovec* remote,
                         size_t remotes, unsigned long flags) noexcept {
  if (!may_read) return refuse();
  return syscall(SYS_process_vm_readv, process, local, locals, remote, remotes, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace weft::faults {
namespace {

constexpr size_t kLong = 8 << 20;  // time enough for a sender to join in

void doom(Actor& actor, Fate doomed) {
  actor.call([=](Resident&) { fate = doomed; });
}
bool has_met_fate(const Actor& actor) { return actor.count_in_log("has met its fate") != 0; }

bool has_link_in_shared_memory(Actor& actor) {
  return actor.call([](Resident&) {
    std::string maps;
    std::getline(std::ifstream("/proc/self/maps"), maps, '\0');
    return maps.find("weft-link") != maps.npos;
  });
}

// Starts long messages until the sender meets its fate in one, and returns that one's receive.
Ticket send_until_fate(Actor& sender, Actor& receiver) {
  Ticket receive = 0;
  await("the sender takes a piece", [&] {
    receiver.set_busy(true);
    receive = receiver.post({Kind::kReceive, FI_ADDR_UNSPEC, kLong, 5});
    sender.post({Kind::kSend, sender(receiver), kLong, 5, 0, 7});
    receiver.set_busy(false);
    await("a message ends",
          [&] { return has_met_fate(sender) || receiver.outcome(receive).ended; });
    return has_met_fate(sender);
  });
  return receive;
}

void close_window(Node& node) {
  const auto is_region = [](const fid* object) { return object->fclass == FI_CLASS_MR; };
  node.objects.close(*std::ranges::find_if(node.objects.all, is_region));
}

// Another process orders this and the service thread's later writes, which TSan cannot see.
[[gnu::noinline]] WEFT_UNINSTRUMENTED bool is_all_zeros(const uint8_t* bytes, size_t size) {
  while (size != 0 && bytes[size - 1] == 0) --size;
  return size == 0;
}

bool is_untouched(Actor& target) {
  return target.with(
      [](Node& node) { return is_all_zeros(node.memory.data(), node.memory.size()); });
}

}  // namespace

TEST_CASE("a peer on this host is reached through shared memory, if both allow it", "[.shm]") {
  const bool allows = GENERATE(true, false);
  Actor plain;
  Actor other({allows ? "FI_WEFT_SHARED_MEMORY=1" : "FI_WEFT_DEVICE=soft0"});
  CHECK((GENERATE(false, true) ? delivers(plain, other) : delivers(other, plain)));
  CHECK((delivers(plain, other, kLarge) && delivers(other, plain, kLarge)));
  CHECK(has_link_in_shared_memory(plain) == allows);
  CHECK(plain.log().empty());
  CHECK(other.log().empty());
}

TEST_CASE("a piece that its sender cannot copy is copied by the receiver", "[.shm]") {
  Actor sender;
  Actor receiver;
  doom(sender, Fate::kIsRefused);
  CHECK(receiver.wait(send_until_fate(sender, receiver)).good());
  CHECK(delivers(sender, receiver, kLong));
}

TEST_CASE("a sender that is stopped or killed in mid-copy harms no other", "[.shm]") {
  const bool dies = GENERATE(false, true);
  Actor sender;
  Actor receiver;
  Actor other;
  doom(sender, Fate::kStops);
  const Ticket receive = send_until_fate(sender, receiver);
  sender.stop();
  CHECK((delivers(other, receiver) && delivers(other, receiver, kLong)));
  CHECK_FALSE(receiver.outcome(receive).ended);
  dies ? sender.kill() : sender.resume();
  const Outcome outcome = receiver.wait(receive);
  CHECK((dies ? outcome.error == FI_ECONNRESET : outcome.good()));
  CHECK(delivers(receiver, other, kLong));
}

TEST_CASE("a writer that is stopped does not delay closing, and writes nothing later", "[.shm]") {
  const bool closes_endpoint = GENERATE(false, true);
  Actor writer({"FI_WEFT_LINGER=0"});
  Actor target;
  REQUIRE(delivers(writer, target));
  doom(writer, Fate::kStops);
  writer.start([peer = writer(target), window = target.window](Resident& resident) {
    return resident.node->run(
        {Kind::kWrite, peer, kLarge, 0, FI_DELIVERY_COMPLETE, 7, 0, true, window});
  });
  await("the writer stops", [&] { return has_met_fate(writer); });
  writer.stop();
  target.call([=](Resident& resident) {
    Node& node = *resident.node;
    closes_endpoint ? node.objects.close(&node.ep->fid) : close_window(node);
  });
  writer.resume();
  CHECK(writer.finish<Outcome>().failed());
  CHECK(is_untouched(target));
}

TEST_CASE("where the kernel refuses to copy, RMA still needs no call of its target's", "[.shm]") {
  const size_t size = GENERATE(size_t{8}, size_t{1} << 20);
  Actor initiator;
  Actor target({}, {.window = size});
  target.set_busy(true);
  initiator.call([](Resident&) { fate = Fate::kIsRefused, may_read = false; });
  Operation write{Kind::kWrite, initiator(target), size, 0, FI_DELIVERY_COMPLETE, 7};
  for (const Window wrong : {target.window.at(1), {target.window.address, target.window.key ^ 1}}) {
    write.window = wrong;
    CHECK(initiator.run(write).error == FI_EACCES);
  }
  CHECK(is_untouched(target));
  write.window = target.window;
  const Operation read{Kind::kRead, write.peer, size, 0, 0, 7, 0, true, target.window};
  CHECK(initiator.run(write).good());
  CHECK(initiator.run(read).good());
  target.with([](Node& node) { close_window(node); });
  CHECK(initiator.run(read).error == FI_EACCES);
}

TEST_CASE("what was sent to a stopped receiver outlives its sender", "[.shm]") {
  const bool closes = GENERATE(false, true);
  Actor sender;
  Actor receiver;
  REQUIRE(delivers(sender, receiver));
  receiver.stop();
  const size_t count = closes ? 1000 : 100;
  const Operation series{
      closes ? Kind::kInject : Kind::kSend, sender(receiver), closes ? 64U : 8192U, 1, 0, 1};
  sender.post_series(series, count);
  sender.wait_for_all();
  closes ? sender.exit() : sender.kill();
  receiver.resume();
  CHECK(receiver.receive_series(series, count) == count);
}

}  // namespace weft::faults
