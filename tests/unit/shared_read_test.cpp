// RDMA reads on soft0 whose target is polling, and so copies a share.

#include <sys/uio.h>

#include <atomic>

#include "tests/support/seccomp.hpp"
#include "tests/support/soft_peer.hpp"

namespace {
std::atomic<size_t> kernel_reads;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
ssize_t process_vm_readv(pid_t process, const iovec* local, size_t locals, const iovec* remote,
                         size_t remotes, unsigned long flags) noexcept {
  ++kernel_reads;
  return syscall(SYS_process_vm_readv, process, local, locals, remote, remotes, flags);
}

namespace weft::test {
namespace {

constexpr size_t kWhole = 1 << 20;

uint8_t byte_at(size_t offset) { return static_cast<uint8_t>(1 + offset % 251); }

// What becomes of the target when it has taken a piece, and goes to copy it.
enum class Fate { kCopies, kCannotCopy, kDies, kStalls };

struct Noticeboard {
  Fate fate;
  std::atomic<uint16_t> port;
  std::atomic<uint32_t> pieces_trapped;
  std::atomic<bool> released;
  const uint8_t* memory;
  uint32_t key;
  uint32_t unreadable_key;
};
Noticeboard* board = nullptr;

void meet_fate(int /*signal*/) {
  ++board->pieces_trapped;
  if (board->fate == Fate::kDies) _exit(0);
  if (board->fate == Fate::kStalls) eventually([] { return board->released.load(); });
}

bool serve_reads() {
  if (board->fate != Fate::kCopies) {
    std::signal(SIGSYS, meet_fate);
    if (!forbid_system_call(SYS_process_vm_writev, SECCOMP_RET_TRAP)) return false;
  }
  SoftPeer server;
  for (size_t i = 0; i < kWhole; ++i) server.memory[i] = byte_at(i);
  board->memory = server.memory.data();
  board->key = server.mr->rkey;
  board->unreadable_key = softverbs::reg_mr(server.pd, server.memory.data(), kWhole, 0)->rkey;
  board->port = server.listen().port();
  server.accept();
  ibv_wc ignored{};
  for (const Deadline end(std::chrono::seconds(120)); !end.passed();) {
    ibv_poll_cq(server.cq, 1, &ignored);
  }
  _exit(1);
}

Child start_target(const Fd& file, const Mapping& page, Fate fate) {
  REQUIRE(ftruncate(file.get(), sizeof(Noticeboard)) == 0);
  board = new (page.data()) Noticeboard{fate};
  return Child(serve_reads);
}

struct Reader {
  explicit Reader(Fate fate) : target(start_target(file, page, fate)) {
    REQUIRE(eventually([] { return board->port != 0; }));
    client.start_connecting(loopback(board->port));
    client.expect(RDMA_CM_EVENT_ESTABLISHED);
  }
  ~Reader() { target.kill(); }

  void start(size_t size, size_t offset = 0, uint32_t key = board->key) {
    std::fill_n(client.memory.begin(), std::min(size + 1, kWhole), 0);
    REQUIRE(client.rdma(IBV_WR_RDMA_READ, client.piece(0, size), board->memory + offset, key) == 0);
  }
  bool holds(size_t size, size_t offset = 0) const {
    for (size_t i = 0; i < size; ++i) {
      if (client.memory[i] != byte_at(offset + i)) return false;
    }
    return size == kWhole || client.memory[size] == 0;
  }

  // Leaves under way the first read of which the target takes a piece.
  void read_until_trapped() {
    ibv_wc result{};
    for (const Deadline end(std::chrono::seconds(60)); board->pieces_trapped == 0;) {
      REQUIRE_FALSE(end.passed());
      start(kWhole);
      REQUIRE(eventually(
          [&] { return board->pieces_trapped != 0 || ibv_poll_cq(client.cq, 1, &result) == 1; }));
    }
  }

  Fd file{memfd_create("board", 0), "memfd_create"};
  Mapping page{sizeof(Noticeboard), file.get()};
  Child target;
  SoftPeer client;
};

}  // namespace

TEST_CASE("a shared read is whole when it completes") {
  Reader reader(Fate::kCopies);
  for (const size_t size : {1000003, 524289, 524287, 65535, 32769, 32768}) {
    for (size_t offset = 0; offset < 20; ++offset) {
      reader.start(size, offset);
      REQUIRE(reader.client.completion().status == IBV_WC_SUCCESS);
      REQUIRE(reader.client.memory[size - 1] == byte_at(offset + size - 1));
      REQUIRE(reader.holds(size, offset));
    }
  }
}

TEST_CASE("reads are seldom cut for a target that polls only between them") {
  constexpr size_t kReads = 200;
  SoftPeer reader;
  SoftPeer target;
  reader.connect(target);
  REQUIRE(target.receive(target.piece(0, 1)) == 0);
  REQUIRE(reader.send(reader.piece(0, 1), 0) == 0);
  REQUIRE(target.completion().status == IBV_WC_SUCCESS);
  kernel_reads = 0;
  for (size_t i = 0; i < kReads; ++i) {
    REQUIRE(reader.rdma(IBV_WR_RDMA_READ, reader.piece(0, 64 << 10), target.memory.data(),
                        target.mr->rkey) == 0);
    REQUIRE(reader.completion().status == IBV_WC_SUCCESS);
    ibv_wc none{};
    REQUIRE(ibv_poll_cq(target.cq, 1, &none) == 0);
  }
  CHECK(kernel_reads >= kReads);
  CHECK(kernel_reads <= kReads + kReads / 4);
}

TEST_CASE("a shared read that its key does not allow touches nothing") {
  Reader reader(Fate::kCopies);
  const bool past_the_end = GENERATE(false, true);
  past_the_end ? reader.start(kWhole, 1) : reader.start(kWhole, 0, board->unreadable_key);
  CHECK(reader.client.completion().status == IBV_WC_REM_ACCESS_ERR);
  CHECK(std::ranges::count(reader.client.memory, 0) == kWhole);
}

TEST_CASE("a shared read makes up for a piece that its target cannot copy") {
  Reader reader(Fate::kCannotCopy);
  reader.read_until_trapped();
  CHECK(reader.client.completion().status == IBV_WC_SUCCESS);
  CHECK(reader.holds(kWhole));
}

TEST_CASE("a shared read fails if its target dies at a piece") {
  Reader reader(Fate::kDies);
  reader.read_until_trapped();
  CHECK(reader.client.completion().status != IBV_WC_SUCCESS);
}

TEST_CASE("a shared read waits for its target's piece, and polls go on meanwhile") {
  Reader reader(Fate::kStalls);
  reader.read_until_trapped();
  ibv_wc early{};
  for (int i = 0; i < 100; ++i) REQUIRE(ibv_poll_cq(reader.client.cq, 1, &early) == 0);
  board->released = true;
  CHECK(reader.client.completion().status == IBV_WC_SUCCESS);
  CHECK(reader.holds(kWhole));
}

}  // namespace weft::test
