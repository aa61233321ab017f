// MPI_Put and MPI_Get, on every flavor of window and under every kind of synchronization.

#include <algorithm>

#include "tests/mpi/harness.hpp"
#include "tests/mpi/layout.hpp"
#include "tests/mpi/payload.hpp"
#include "tests/mpi/window.hpp"

namespace weft::mpi_test {
namespace {

constexpr size_t kStart = Window::kMargin;
constexpr size_t kLargestAccess = 9 * kMiB;  // Open MPI splits an access at 8 MiB

size_t with_margins(size_t size) { return size + 2 * Window::kMargin; }

void put_to_right(const Group& group, Window& window, Sync sync, size_t size) {
  Payload payload({group.rank, kTag, size});
  window.blank(0, with_margins(size));
  window.epoch(sync, [&] { window.put(payload.data(), size, group.right(), kStart); });
  window.verify({group.left(), kTag, size}, kStart);
}

void get_from_right(const Group& group, Window& window, Sync sync, size_t size) {
  Inbox inbox(size);
  write_message({group.rank, kTag, size}, window.data() + kStart);
  window.epoch(sync, [&] { window.get(inbox.data(), size, group.right(), kStart); });
  inbox.verify({group.right(), kTag, size});
}

template <Flavor kFlavor, Sync kSync>
void put_and_get(const Group& group) {
  const std::vector<size_t> sizes = sample_sizes(group);
  Window window(group, with_margins(sizes.back()), kFlavor);
  for (const size_t size : sizes) {
    put_to_right(group, window, kSync, size);
    get_from_right(group, window, kSync, size);
  }
}

template <auto kAccess>
void access_sizes(const Group& group) {
  const size_t limit = group.clamp(kLargestAccess);
  Window window(group, with_margins(limit));
  for (const size_t size : every_size(limit)) kAccess(group, window, Sync::kFence, size);
}

void put_layout(const Group& group, const Layout& origin, const Layout& target) {
  const std::vector<uint8_t> source = origin.image({group.rank, kTag, origin.size()});
  const std::vector<uint8_t> expected = target.image({group.left(), kTag, target.size()});
  Window window(group, expected.size());
  std::ranges::copy(target.blank(), window.data());
  window.epoch(Sync::kFence, [&] {
    MPI_Put(source.data(), 1, origin.type(), group.right(), 0, 1, target.type(), window.handle());
  });
  if (!std::equal(expected.begin(), expected.end(), window.data())) {
    fail("%zu bytes were put in the wrong places", target.size());
  }
}

void get_layout(const Group& group, const Layout& origin, const Layout& target) {
  const std::vector<uint8_t> exposed = target.image({group.rank, kTag, target.size()});
  std::vector<uint8_t> result = origin.blank();
  Window window(group, exposed.size());
  std::ranges::copy(exposed, window.data());
  window.epoch(Sync::kFence, [&] {
    MPI_Get(result.data(), 1, origin.type(), group.right(), 0, 1, target.type(), window.handle());
  });
  if (result != origin.image({group.right(), kTag, origin.size()})) {
    fail("%zu bytes were got from the wrong places", origin.size());
  }
}

// An MPI may pack short blocks, and give each long one an operation of its own.
template <auto kAccess>
void access_layouts(const Group& group) {
  constexpr int kBlocks = 16;
  for (const size_t size : {64, 16'000}) {
    const int length = static_cast<int>(group.clamp(size)) / kBlocks;
    const Layout dense = Layout::contiguous(kBlocks * length);
    const Layout sparse = Layout::strided(kBlocks, length, length + 5);
    const Layout scattered = Layout::scattered(kBlocks * length);
    kAccess(group, dense, sparse);
    kAccess(group, sparse, dense);
    kAccess(group, sparse, scattered);
    kAccess(group, scattered, sparse);
  }
}

// Each rank has a slot at every rank, itself included.
void access_all_pairs(const Group& group) {
  const size_t size = group.clamp(20'000);
  const auto slot = [&](int rank) { return kStart + rank * with_margins(size); };
  Window window(group, slot(group.size));
  std::vector<Payload> payloads;
  payloads.reserve(group.size);
  window.epoch(Sync::kFence, [&] {
    for (int peer = 0; peer < group.size; ++peer) {
      payloads.emplace_back(Message{group.rank, kTag, size, peer});
      window.put(payloads.back().data(), size, peer, slot(group.rank));
    }
  });
  for (int peer = 0; peer < group.size; ++peer) {
    window.verify({peer, kTag, size, group.rank}, slot(peer));
  }
  std::vector<Inbox> inboxes(group.size, Inbox(size));
  window.epoch(Sync::kFence, [&] {
    for (int peer = 0; peer < group.size; ++peer) {
      window.get(inboxes[peer].data(), size, peer, slot(group.left()));
    }
  });
  for (int peer = 0; peer < group.size; ++peer) {
    inboxes[peer].verify({group.left(), kTag, size, peer});
  }
}

// One epoch has more accesses than a transmit queue holds.
void access_flood(const Group& group) {
  constexpr size_t kPiece = 24;
  const Message message{group.rank, kTag, group.clamp(6000 * kPiece) / kPiece * kPiece};
  Window window(group, with_margins(message.size));
  Payload payload(message);
  window.epoch(Sync::kFence, [&] {
    for (size_t at = 0; at < message.size; at += kPiece) {
      window.put(payload.data() + at, kPiece, group.right(), kStart + at);
    }
  });
  window.verify({group.left(), kTag, message.size}, kStart);
  Inbox inbox(message.size);
  window.epoch(Sync::kFence, [&] {
    for (size_t at = 0; at < message.size; at += kPiece) {
      window.get(inbox.data() + at, kPiece, group.right(), kStart + at);
    }
  });
  inbox.verify(message);
}

// The new memory may be where older memory was, and must not be reached by the old key.
void reattach(const Group& group) {
  Window window(group, 1, Flavor::kDynamic);
  for (const size_t wanted : {100, 200'000, 100, 200'000, 5000, 200'000}) {
    const size_t size = group.clamp(wanted);
    window.reattach(with_margins(size));
    put_to_right(group, window, Sync::kShared, size);
    get_from_right(group, window, Sync::kShared, size);
  }
}

// Only rank 0 exposes memory.
void empty_parts(const Group& group) {
  const size_t size = group.clamp(1000);
  const auto slot = [&](int rank) { return kStart + rank * with_margins(size); };
  Window window(group, group.rank == 0 ? slot(group.size) : 0);
  Payload payload({group.rank, kTag, size});
  window.epoch(Sync::kFence, [&] { window.put(payload.data(), size, 0, slot(group.rank)); });
  if (group.rank != 0) return;
  for (int peer = 0; peer < group.size; ++peer) window.verify({peer, kTag, size}, slot(peer));
}

void several_windows(const Group& group) {
  const size_t size = group.clamp(10'000);
  Window outer(group, with_margins(size));
  Payload payload({group.rank, kTag, size, 1});
  outer.epoch(Sync::kLockAll, [&] {
    outer.put(payload.data(), size, group.right(), kStart);
    Window inner(group, with_margins(size));
    put_to_right(group, inner, Sync::kPscw, size);
  });
  outer.verify({group.left(), kTag, size, 1}, kStart);
}

constexpr Case kPutGetCases[] = {
    {"window/create/fence", put_and_get<Flavor::kCreate, Sync::kFence>},
    {"window/create/pscw", put_and_get<Flavor::kCreate, Sync::kPscw>},
    {"window/create/exclusive", put_and_get<Flavor::kCreate, Sync::kExclusive>},
    {"window/create/shared", put_and_get<Flavor::kCreate, Sync::kShared>},
    {"window/create/lock-all", put_and_get<Flavor::kCreate, Sync::kLockAll>},
    {"window/allocate/fence", put_and_get<Flavor::kAllocate, Sync::kFence>},
    {"window/allocate/pscw", put_and_get<Flavor::kAllocate, Sync::kPscw>},
    {"window/allocate/exclusive", put_and_get<Flavor::kAllocate, Sync::kExclusive>},
    {"window/allocate/lock-all", put_and_get<Flavor::kAllocate, Sync::kLockAll>},
    {"window/dynamic/fence", put_and_get<Flavor::kDynamic, Sync::kFence>},
    {"window/dynamic/pscw", put_and_get<Flavor::kDynamic, Sync::kPscw>},
    {"window/dynamic/exclusive", put_and_get<Flavor::kDynamic, Sync::kExclusive>},
    {"window/dynamic/lock-all", put_and_get<Flavor::kDynamic, Sync::kLockAll>},
    {"window/dynamic/reattach", reattach},
    {"window/put-sizes", access_sizes<put_to_right>},
    {"window/get-sizes", access_sizes<get_from_right>},
    {"window/put-datatypes", access_layouts<put_layout>},
    {"window/get-datatypes", access_layouts<get_layout>},
    {"window/all-pairs", access_all_pairs},
    {"window/flood", access_flood},
    {"window/empty-parts", empty_parts},
    {"window/several", several_windows},
};

}  // namespace

Cases put_get_cases() { return kPutGetCases; }

}  // namespace weft::mpi_test
