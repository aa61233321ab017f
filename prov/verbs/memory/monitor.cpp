#include "prov/verbs/memory/monitor.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <mutex>

#include "core/log.hpp"
#include "util/backoff.hpp"
#include "util/thread.hpp"
#include "util/uninstrumented.hpp"

namespace weft::verbs {
namespace {

// A forked child must not keep it open, or the parent's munmap could wait for a reader for ever.
constinit std::atomic<int> fault_fd{-1};

void close_in_child() noexcept {
  if (const int inherited = fault_fd.exchange(-1); inherited >= 0) close(inherited);
}

int open_userfaultfd() noexcept {
  constexpr int kFlags = O_CLOEXEC | O_NONBLOCK;
  long descriptor = syscall(SYS_userfaultfd, kFlags | UFFD_USER_MODE_ONLY);
  if (descriptor < 0 && errno == EINVAL)
    descriptor = syscall(SYS_userfaultfd, kFlags);  // before Linux 5.11
  return static_cast<int>(descriptor);
}

bool register_range(int descriptor, const Range& range) noexcept {
  uffdio_register request{.range = {range.start, range.size()}, .mode = UFFDIO_REGISTER_MODE_WP};
  return ioctl(descriptor, UFFDIO_REGISTER, &request) == 0;
}

}  // namespace

std::unique_ptr<Monitor> Monitor::start() {
  static std::once_flag installed;
  std::call_once(installed, [] { pthread_atfork(nullptr, nullptr, close_in_child); });
  try {
    Fd descriptor(open_userfaultfd(), "userfaultfd");
    uffdio_api api{.api = UFFD_API,
                   .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                               UFFD_FEATURE_EVENT_REMAP};
    if (ioctl(descriptor.get(), UFFDIO_API, &api) != 0) throw_errno(errno, "UFFDIO_API");
    return std::unique_ptr<Monitor>(new Monitor(std::move(descriptor)));
  } catch (const std::system_error& error) {
    Log().info("registrations are not cached: %s", error.what());
    return nullptr;
  }
}

// Nothing else is watched until the thread has got past what the runtime does for a new one.
Monitor::Monitor(Fd descriptor) : descriptor_(descriptor.get()), own_page_(getpagesize()) {
  // Or the kernel would merge it with the application's mappings.
  madvise(own_page_.data(), own_page_.size(), MADV_DONTDUMP);
  if (!register_range(descriptor.get(), Range::of(own_page_.data(), own_page_.size()))) {
    throw_errno(errno, "UFFDIO_REGISTER");
  }
  thread_ = std::make_unique<std::thread>(start_service_thread("weft-memory", [this] { run(); }));
  poll_until(Deadline(), [this] { return running_.load(); });
  fault_fd = descriptor.release();
}

// In a forked child there is no thread to join, and the signal is the parent's.
Monitor::~Monitor() {
  if (owner_ != getpid()) {
    static_cast<void>(thread_.release());
    return;
  }
  int expected = descriptor_;
  fault_fd.compare_exchange_strong(expected, -1);
  stop_.raise();
  thread_->join();
}

bool Monitor::watch(const Range& whole_mappings) const noexcept {
  return register_range(descriptor_, whole_mappings);
}

[[gnu::always_inline]] inline bool Monitor::is_quiet() const noexcept {
  uffdio_writeprotect nothing{
      .range = {reinterpret_cast<uintptr_t>(own_page_.data()), own_page_.size()},
      .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
  return ioctl(descriptor_, UFFDIO_WRITEPROTECT, &nothing) == 0 &&
         !__atomic_load_n(&shared_.reading, __ATOMIC_SEQ_CST);
}

bool Monitor::catch_up() const noexcept {
  return fault_fd.load(std::memory_order_relaxed) == descriptor_ && (is_quiet() || becomes_quiet());
}

bool Monitor::catch_up_roughly() const noexcept {
  return fault_fd.load(std::memory_order_relaxed) == descriptor_ &&
         (!__atomic_load_n(&shared_.reading, __ATOMIC_SEQ_CST) || becomes_quiet());
}

[[gnu::noinline]] bool Monitor::becomes_quiet() const noexcept {
  constexpr int kMostTries = 16;
  for (int i = 0; i < kMostTries; ++i) {
    sched_yield();
    if (is_quiet()) return true;
  }
  return false;
}

// The slot is good if the thread had not come round to it again when it had been read.
Monitor::Change Monitor::take_news() noexcept {
  const uint64_t position = read_++;
  const Slot& slot = shared_.ring[position % kRingSize];
  const uintptr_t start = __atomic_load_n(&slot.start, __ATOMIC_SEQ_CST);
  const uintptr_t end = __atomic_load_n(&slot.end, __ATOMIC_SEQ_CST);
  const uint64_t written = __atomic_load_n(&shared_.written, __ATOMIC_SEQ_CST);
  if (written - position < kRingSize) return {{start, end & ~uintptr_t{1}}, (end & 1) != 0};
  read_ = written;
  return {{0, UINTPTR_MAX}, true};
}

// It closes the descriptor itself, which ends all watching, because a thread's exit drops its
// stack. A sanitizer's runtime has locks, and unmaps memory while it holds them.
WEFT_UNINSTRUMENTED void Monitor::run() noexcept {
  const int descriptor = descriptor_;
  pollfd sources[] = {{descriptor, POLLIN}, {stop_.fd(), POLLIN}};  // NOLINT(*-avoid-c-arrays)
  running_ = true;
  while (sources[1].revents == 0) {
    syscall(SYS_ppoll, sources, 2, nullptr, nullptr, 0);
    __atomic_store_n(&shared_.reading, true, __ATOMIC_SEQ_CST);
    uffd_msg event{};
    if (syscall(SYS_read, descriptor, &event, sizeof event) == sizeof event) {
      const bool moved = event.event == UFFD_EVENT_REMAP;
      const uintptr_t start = moved ? event.arg.remap.from : event.arg.remove.start;
      const uintptr_t end = moved ? start + event.arg.remap.len : event.arg.remove.end;
      Slot& slot = shared_.ring[shared_.written % kRingSize];
      __atomic_store_n(&slot.start, start, __ATOMIC_SEQ_CST);
      __atomic_store_n(&slot.end, end | (event.event != UFFD_EVENT_REMOVE ? 1 : 0),
                       __ATOMIC_SEQ_CST);
      __atomic_add_fetch(&shared_.written, 1, __ATOMIC_SEQ_CST);
    }
    __atomic_store_n(&shared_.reading, false, __ATOMIC_SEQ_CST);
  }
  syscall(SYS_close, descriptor);
}

}  // namespace weft::verbs
