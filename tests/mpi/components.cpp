// What a program keeps or loses by the choice of its MPI's components, whatever the provider does.
// These cases judge the settings of `weft run`.

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "tests/mpi/harness.hpp"
#include "tests/mpi/payload.hpp"
#include "tests/mpi/window.hpp"

namespace weft::mpi_test {
namespace {

// The kernel's word, since MPI's own is under test.
long ranks_on_this_host(const Group& group) {
  using Name = std::array<char, 256>;
  Name mine{};
  gethostname(mine.data(), mine.size() - 1);
  std::vector<Name> all(group.size);
  MPI_Allgather(&mine, sizeof mine, MPI_CHAR, all.data(), sizeof mine, MPI_CHAR, group.comm);
  return std::ranges::count(all, mine);
}

void split_by_host(const Group& group) {
  MPI_Comm comm;
  MPI_Comm_split_type(group.comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
  check_equal(Group(comm, 0).size, ranks_on_this_host(group), "the number of ranks on this host");
  MPI_Comm_free(&comm);
}

// Every rank must be on one host.
void allocate_shared(const Group& group) {
  int* mine = nullptr;
  MPI_Win window;
  MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, group.comm, &mine, &window);
  MPI_Win_fence(0, window);
  *mine = 100 + group.rank;
  MPI_Win_fence(0, window);
  MPI_Aint size = 0;
  int unit = 0;
  int* theirs = nullptr;
  MPI_Win_shared_query(window, group.right(), &size, &unit, &theirs);
  check_equal(*theirs, 100 + group.right(), "the neighbour's word");
  MPI_Win_free(&window);
}

void compare_on_own_rank(const Group& world) {
  for (const Group& group : {Group(MPI_COMM_SELF, world.max_size), world}) {
    constexpr int64_t kOld = int64_t{3} << 40;
    Window window(group, sizeof(int64_t), Flavor::kAllocate);
    window.store(0, kOld);
    window.epoch(Sync::kLockAll, [&] {
      check_equal(window.compare_and_swap(kOld, -kOld, group.rank, 0), kOld, "the old value");
    });
    check_equal(window.load<int64_t>(0), -kOld, "the new value");
  }
}

// An MPI may decline to cancel a send, and must then deliver it.
void cancel_send(const Group& group) {
  for (const size_t size : sample_sizes(group)) {
    Payload payload({group.rank, kTag, size});
    Inbox inbox(size);
    MPI_Request send;
    MPI_Request receive;
    payload.post(group.right(), group.comm, &send);
    MPI_Cancel(&send);
    MPI_Barrier(group.comm);
    inbox.post(group.left(), kTag, group.comm, &receive);

    MPI_Status status;
    int cancelled = 0;
    MPI_Wait(&send, &status);
    MPI_Test_cancelled(&status, &cancelled);
    MPI_Sendrecv_replace(&cancelled, 1, MPI_INT, group.right(), kTag + 1, group.left(), kTag + 1,
                         group.comm, MPI_STATUS_IGNORE);
    if (cancelled != 0) MPI_Cancel(&receive);
    MPI_Wait(&receive, &status);
    if (cancelled == 0) inbox.verify({group.left(), kTag, size}, status);
  }
}

// The matched receive must acknowledge the synchronous send, and unpack its datatype.
void matched_receive_of_synchronous_send(const Group& group) {
  const std::array sent{1, 2, 3};
  std::array<int, 5> received{};
  MPI_Datatype every_other;
  MPI_Type_vector(sent.size(), 1, 2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  MPI_Request send;
  MPI_Message message;
  MPI_Issend(sent.data(), sent.size(), MPI_INT, group.right(), kTag, group.comm, &send);
  MPI_Mprobe(group.left(), kTag, group.comm, &message, MPI_STATUS_IGNORE);
  MPI_Mrecv(received.data(), 1, every_other, &message, MPI_STATUS_IGNORE);
  check(received == std::array{1, 0, 2, 0, 3}, "every other element to be filled");
  MPI_Wait(&send, MPI_STATUS_IGNORE);
  MPI_Type_free(&every_other);
}

// A message to the sender's own rank can take another component than one to its neighbour.
void truncation_in_bounds(const Group& group) {
  MPI_Comm_set_errhandler(group.comm, MPI_ERRORS_RETURN);
  for (const auto& [to, from] :
       {std::pair(group.right(), group.left()), std::pair(group.rank, group.rank)}) {
    for (const size_t size : every_size(group.clamp(kMiB))) {
      if (size == 0) continue;
      Payload payload({group.rank, kTag, size});
      Inbox inbox(size);
      MPI_Request send;
      payload.post(to, group.comm, &send);
      const int result = MPI_Recv(inbox.data(), inbox.count() / 2, MPI_BYTE, from, kTag, group.comm,
                                  MPI_STATUS_IGNORE);
      MPI_Wait(&send, MPI_STATUS_IGNORE);
      check(result != MPI_SUCCESS, "a truncated receive to fail");
      inbox.verify_untouched_after(size / 2);
    }
  }
}

// An MPI that registers every buffer for writing must find another way for this one.
void send_from_read_only_memory(const Group& group) {
  const size_t capacity = group.clamp(64 * kKiB);
  for (const size_t size : every_size(capacity)) {
    void* pages =
        mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    write_message({group.rank, kTag, size}, static_cast<uint8_t*>(pages));
    check(mprotect(pages, capacity, PROT_READ) == 0, "the buffer to become read-only");
    Inbox inbox(capacity);
    MPI_Status status;
    MPI_Sendrecv(pages, static_cast<int>(size), MPI_BYTE, group.right(), kTag, inbox.data(),
                 inbox.count(), MPI_BYTE, group.left(), kTag, group.comm, &status);
    inbox.verify({group.left(), kTag, size}, status);
    munmap(pages, capacity);
  }
}

constexpr Case kComponentCases[] = {
    {"components/split-by-host", split_by_host},
    {"components/allocate-shared", allocate_shared},
    {"components/compare-own-rank", compare_on_own_rank},
    {"components/cancel-send", cancel_send},
    {"components/matched-synchronous", matched_receive_of_synchronous_send},
    {"components/truncation", truncation_in_bounds},
    {"components/read-only-send", send_from_read_only_memory},
};

}  // namespace

Cases component_cases() { return kComponentCases; }

}  // namespace weft::mpi_test
