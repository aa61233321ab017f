// Collectives, at sizes that select different algorithms, on whole and split communicators.

#include "tests/mpi/harness.hpp"
#include "tests/mpi/payload.hpp"

namespace weft::mpi_test {
namespace {

constexpr int kEveryone = -1;

std::vector<size_t> block_sizes(const Group& group) {
  return {8, group.clamp(1000), group.clamp(140'000)};
}

// Varies with the size, so that rank 0 is not always the root.
int root_for(const Group& group, size_t size) { return static_cast<int>(size % 7) % group.size; }

// The block that one rank contributes for another.
Message block(int from, int to, size_t size) { return {from, 0, size, to}; }

std::vector<uint8_t> blocks_for_each_rank(const Group& group, size_t size) {
  std::vector<uint8_t> blocks(size * group.size);
  for (int to = 0; to < group.size; ++to) {
    write_message(block(group.rank, to, size), &blocks[to * size]);
  }
  return blocks;
}

void verify_block_from_each_rank(const Group& group, Inbox& inbox, int to, size_t size) {
  for (int from = 0; from < group.size; ++from) {
    verify_bytes(block(from, to, size), inbox.data() + from * size, size);
  }
  inbox.verify_untouched_after(size * group.size);
}

// Vectors to add up, whose sum has a closed form.
class Sum {
 public:
  Sum(const Group& group, size_t bytes)
      : terms_(bytes / sizeof(int64_t)), result_(terms_.size(), -1) {
    for (int i = 0; i < count(); ++i) terms_[i] = int64_t{group.rank + 1} * (i + 1);
  }

  const int64_t* terms() const { return terms_.data(); }
  int64_t* result() { return result_.data(); }
  int count() const { return static_cast<int>(terms_.size()); }

  // Checks for the sum over the first `ranks` ranks.
  void verify(int64_t ranks) const {
    for (int i = 0; i < count(); ++i) {
      check_equal(result_[i], ranks * (ranks + 1) / 2 * (i + 1), "an element of the sum");
    }
  }

 private:
  std::vector<int64_t> terms_;
  std::vector<int64_t> result_;
};

// A message sent after the barrier cannot be there before this rank has entered it.
void barrier(const Group& group) {
  for (int round = 0; round < 10; ++round) {
    int early = 0;
    MPI_Iprobe(group.left(), round, group.comm, &early, MPI_STATUS_IGNORE);
    check(early == 0, "no rank to leave the barrier before all have entered");
    MPI_Barrier(group.comm);
    Batch batch(group.comm);
    batch.send({group.rank, round, 8}, group.right());
    batch.expect({group.left(), round, 8});
    batch.finish();
  }
}

void broadcast_one(const Group& group, size_t size) {
  const Message message = block(root_for(group, size), kEveryone, size);
  Inbox buffer(size);
  if (group.rank == message.source) write_message(message, buffer.data());
  MPI_Bcast(buffer.data(), buffer.count(), MPI_BYTE, message.source, group.comm);
  buffer.verify(message);
}

void broadcast(const Group& group) {
  for (const size_t size : block_sizes(group)) broadcast_one(group, size);
  broadcast_one(group, group.clamp(2 * kMiB + 1));
}

void reduce(const Group& group) {
  for (const size_t size : block_sizes(group)) {
    const int root = root_for(group, size);
    Sum sum(group, size);
    MPI_Reduce(sum.terms(), sum.result(), sum.count(), MPI_INT64_T, MPI_SUM, root, group.comm);
    if (group.rank == root) sum.verify(group.size);
  }
}

void allreduce(const Group& group) {
  std::vector<size_t> sizes = block_sizes(group);
  sizes.push_back(group.clamp(2 * kMiB));
  for (const size_t size : sizes) {
    Sum sum(group, size);
    MPI_Allreduce(sum.terms(), sum.result(), sum.count(), MPI_INT64_T, MPI_SUM, group.comm);
    sum.verify(group.size);
  }
}

void scan(const Group& group) {
  for (const size_t size : block_sizes(group)) {
    Sum sum(group, size);
    MPI_Scan(sum.terms(), sum.result(), sum.count(), MPI_INT64_T, MPI_SUM, group.comm);
    sum.verify(group.rank + 1);
  }
}

void gather(const Group& group) {
  for (const size_t size : block_sizes(group)) {
    const int root = root_for(group, size);
    Payload mine(block(group.rank, root, size));
    Inbox all(size * group.size);
    MPI_Gather(mine.data(), mine.count(), MPI_BYTE, all.data(), mine.count(), MPI_BYTE, root,
               group.comm);
    if (group.rank == root) verify_block_from_each_rank(group, all, root, size);
  }
}

void scatter(const Group& group) {
  for (const size_t size : block_sizes(group)) {
    const int root = root_for(group, size);
    const std::vector<uint8_t> all = blocks_for_each_rank(group, size);
    Inbox mine(size);
    MPI_Scatter(all.data(), mine.count(), MPI_BYTE, mine.data(), mine.count(), MPI_BYTE, root,
                group.comm);
    mine.verify(block(root, group.rank, size));
  }
}

void allgather(const Group& group) {
  for (const size_t size : block_sizes(group)) {
    Payload mine(block(group.rank, kEveryone, size));
    Inbox all(size * group.size);
    MPI_Allgather(mine.data(), mine.count(), MPI_BYTE, all.data(), mine.count(), MPI_BYTE,
                  group.comm);
    verify_block_from_each_rank(group, all, kEveryone, size);
  }
}

void alltoall(const Group& group) {
  for (const size_t size : block_sizes(group)) {
    const std::vector<uint8_t> outgoing = blocks_for_each_rank(group, size);
    Inbox incoming(size * group.size);
    const int count = static_cast<int>(size);
    MPI_Alltoall(outgoing.data(), count, MPI_BYTE, incoming.data(), count, MPI_BYTE, group.comm);
    verify_block_from_each_rank(group, incoming, group.rank, size);
  }
}

// Four collectives in flight at once.
void nonblocking(const Group& group) {
  for (const size_t size : block_sizes(group)) {
    const int count = static_cast<int>(size);
    const Message news = block(root_for(group, size), kEveryone, size);
    Inbox shared(size);
    if (group.rank == news.source) write_message(news, shared.data());
    Sum sum(group, size);
    const std::vector<uint8_t> outgoing = blocks_for_each_rank(group, size);
    Inbox incoming(size * group.size);

    Requests requests;
    MPI_Ibcast(shared.data(), count, MPI_BYTE, news.source, group.comm, requests.add());
    MPI_Iallreduce(sum.terms(), sum.result(), sum.count(), MPI_INT64_T, MPI_SUM, group.comm,
                   requests.add());
    MPI_Ialltoall(outgoing.data(), count, MPI_BYTE, incoming.data(), count, MPI_BYTE, group.comm,
                  requests.add());
    MPI_Ibarrier(group.comm, requests.add());
    requests.wait();

    shared.verify(news);
    sum.verify(group.size);
    verify_block_from_each_rank(group, incoming, group.rank, size);
  }
}

// Ranks are numbered backwards, so that a rank and the address behind it cannot be confused.
void split(const Group& group) {
  for (const int parts : {1, 2}) {
    MPI_Comm comm;
    MPI_Comm_split(group.comm, group.rank % parts, -group.rank, &comm);
    const Group part(comm, group.clamp(20'000));
    check_equal(part.rank, (group.size - 1 - group.rank) / parts, "the rank after a split");

    Batch batch(comm);
    batch.send({part.rank, 0, 48}, part.right());
    batch.expect({part.left(), 0, 48}, MPI_ANY_SOURCE, MPI_ANY_TAG);
    batch.finish();
    allreduce(part);
    alltoall(part);
    MPI_Comm_free(&comm);
  }
}

constexpr Case kCollectiveCases[] = {
    {"collective/barrier", barrier},   {"collective/bcast", broadcast},
    {"collective/reduce", reduce},     {"collective/allreduce", allreduce},
    {"collective/scan", scan},         {"collective/gather", gather},
    {"collective/scatter", scatter},   {"collective/allgather", allgather},
    {"collective/alltoall", alltoall}, {"collective/nonblocking", nonblocking},
    {"collective/split", split},
};

}  // namespace

Cases collective_cases() { return kCollectiveCases; }

}  // namespace weft::mpi_test
