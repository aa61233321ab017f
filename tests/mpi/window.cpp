#include "tests/mpi/window.hpp"

#include <algorithm>

namespace weft::mpi_test {
namespace {

constexpr uint8_t kBlank = 0xC3;

MPI_Group group_of(int rank, MPI_Comm comm) {
  MPI_Group all;
  MPI_Group one;
  MPI_Comm_group(comm, &all);
  MPI_Group_incl(all, 1, &rank, &one);
  MPI_Group_free(&all);
  return one;
}

}  // namespace

Window::Window(const Group& group, size_t bytes, Flavor flavor)
    : group_(group), flavor_(flavor), starts_(group.size) {
  const auto size = static_cast<MPI_Aint>(bytes);
  // Without both of these MPICH accumulates by messages, and never uses the provider's atomics.
  MPI_Info hints;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "disable_shm_accumulate", "true");
  MPI_Info_set(hints, "accumulate_ops", "same_op");
  switch (flavor) {
    case Flavor::kCreate:
      owned_.resize(bytes);
      data_ = owned_.data();
      MPI_Win_create(data_, size, 1, hints, group.comm, &handle_);
      break;
    case Flavor::kAllocate: MPI_Win_allocate(size, 1, hints, group.comm, &data_, &handle_); break;
    case Flavor::kDynamic:
      MPI_Win_create_dynamic(hints, group.comm, &handle_);
      attach(bytes);
      break;
  }
  MPI_Info_free(&hints);
  blank(0, bytes);
}

Window::~Window() {
  if (flavor_ == Flavor::kDynamic) MPI_Win_detach(handle_, data_);
  MPI_Win_free(&handle_);
}

void Window::attach(size_t bytes) {
  owned_ = std::vector<uint8_t>(bytes, kBlank);
  data_ = owned_.data();
  MPI_Win_attach(handle_, data_, static_cast<MPI_Aint>(bytes));
  MPI_Aint start = 0;
  MPI_Get_address(data_, &start);
  MPI_Allgather(&start, 1, MPI_AINT, starts_.data(), 1, MPI_AINT, group_.comm);
}

void Window::reattach(size_t bytes) {
  MPI_Win_detach(handle_, data_);
  attach(bytes);
}

void Window::start_ring_epoch() {
  MPI_Group origin = group_of(group_.left(), group_.comm);
  MPI_Group target = group_of(group_.right(), group_.comm);
  MPI_Win_post(origin, 0, handle_);
  MPI_Win_start(target, 0, handle_);
  MPI_Group_free(&origin);
  MPI_Group_free(&target);
}

// The active-target epochs have no barrier, which would hide one that ends too early.
void Window::epoch(Sync sync, const std::function<void()>& access) {
  switch (sync) {
    case Sync::kFence:
      MPI_Win_fence(MPI_MODE_NOPRECEDE, handle_);
      access();
      MPI_Win_fence(MPI_MODE_NOSUCCEED, handle_);
      break;
    case Sync::kPscw:
      start_ring_epoch();
      access();
      MPI_Win_complete(handle_);
      MPI_Win_wait(handle_);
      break;
    case Sync::kExclusive:
    case Sync::kShared:
      settle();
      MPI_Win_lock(sync == Sync::kShared ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, group_.right(), 0,
                   handle_);
      access();
      MPI_Win_unlock(group_.right(), handle_);
      settle();
      break;
    case Sync::kLockAll:
      settle();
      MPI_Win_lock_all(0, handle_);
      access();
      MPI_Win_unlock_all(handle_);
      settle();
      break;
  }
}

// In the unified memory model, which every MPI over libfabric has, a barrier is enough.
void Window::settle() { MPI_Barrier(group_.comm); }

void Window::put(const void* data, size_t size, int rank, size_t offset) {
  const int count = static_cast<int>(size);
  MPI_Put(data, count, MPI_BYTE, rank, at(rank, offset), count, MPI_BYTE, handle_);
}

void Window::get(void* data, size_t size, int rank, size_t offset) {
  const int count = static_cast<int>(size);
  MPI_Get(data, count, MPI_BYTE, rank, at(rank, offset), count, MPI_BYTE, handle_);
}

void Window::blank(size_t offset, size_t size) { std::fill_n(data_ + offset, size, kBlank); }

void Window::verify(const Message& message, size_t offset) const {
  const uint8_t* start = data_ + offset;
  verify_bytes(message, start, message.size);
  for (const uint8_t* margin : {start - kMargin, start + message.size}) {
    if (std::count(margin, margin + kMargin, kBlank) == kMargin) continue;
    fail("the window was written outside the %zu bytes at %zu", message.size, offset);
  }
}

}  // namespace weft::mpi_test
