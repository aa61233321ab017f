#include "prov/verbs/memory/monitor.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "util/backoff.hpp"
#include "util/thread.hpp"
#include "util/uninstrumented.hpp"

namespace weft::verbs {
namespace {

int open_userfaultfd() noexcept {
  return static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY));
}

// UFFDIO_CONTINUE is meant for shared memory, and serves here as a question whose answer is the
// error. The kernel gives EAGAIN while an event is unread, ENOENT unless the range lies in one
// watched mapping, and otherwise EINVAL if that mapping is private and anonymous. It does so in
// constant time, where /proc/self/maps grows with the process, and UFFDIO_WRITEPROTECT walks the
// page tables, splits huge pages and overlooks holes.
int query_mapping(int descriptor, const Range& pages) noexcept {
  uffdio_continue request{.range = {pages.start, pages.size()},
                          .mode = UFFDIO_CONTINUE_MODE_DONTWAKE};
  return ioctl(descriptor, UFFDIO_CONTINUE, &request) == 0 ? 0 : errno;
}

}  // namespace

void Monitor::start() {
  Fd descriptor(open_userfaultfd(), "userfaultfd");
  uffdio_api api{
      .api = UFFD_API,
      .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
  if (ioctl(descriptor.get(), UFFDIO_API, &api) != 0) throw_errno(errno, "UFFDIO_API");
  descriptor_ = descriptor.get();
  const int stop_descriptor = stop_.emplace().fd();
  __atomic_store_n(&shared_.started, false, __ATOMIC_SEQ_CST);
  thread_ = start_service_thread("weft-memory", [this, stop_descriptor] { run(stop_descriptor); });
  descriptor.release();
  try {
    // A new thread may map and free memory as it starts, so nothing is watched until it runs.
    poll_until(Deadline(), [this] { return __atomic_load_n(&shared_.started, __ATOMIC_SEQ_CST); });
    test_kernel();
  } catch (...) {
    stop();
    throw;
  }
}

// Kernels before 5.13 lack UFFDIO_CONTINUE and always return EINVAL, which check() would take for a
// watched mapping. So check() is tried on mappings whose state is known.
void Monitor::test_kernel() const {
  const size_t page = page_size();
  const Mapping scratch(3 * page);
  const Range shared = Range::of(scratch.data(), page);
  const Range watched = Range::of(scratch.data() + page, page);
  if (mmap(shared.data(), page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1,
           0) == MAP_FAILED) {
    throw_errno(errno, "mmap");
  }
  if (!watch(watched)) throw_errno(errno, "UFFDIO_REGISTER");
  const bool works = check(watched) == State::kWatched &&
                     check({watched.start, watched.end + page}) == State::kOther &&
                     (!watch(shared) || check(shared) == State::kOther);
  unwatch(shared);
  unwatch(watched);
  if (!works) throw_errno(EOPNOTSUPP, "UFFDIO_CONTINUE");
}

void Monitor::stop() noexcept {
  if (!running()) return;
  // This may run inside any call of the application's, and a cancellation here would abort it.
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  stop_->raise();
  thread_.join();
  stop_.reset();
  pthread_setcancelstate(cancel_state, nullptr);
  descriptor_ = -1;
  read_ = __atomic_load_n(&shared_.written, __ATOMIC_SEQ_CST);
}

bool Monitor::watch(const Range& pages) const noexcept {
  uffdio_register request{.range = {pages.start, pages.size()}, .mode = UFFDIO_REGISTER_MODE_WP};
  return ioctl(descriptor_, UFFDIO_REGISTER, &request) == 0;
}

// Some kernels let one userfaultfd unregister another's memory. None lets it register that memory,
// and registering its own again changes nothing, so watch() tells whose the memory is.
bool Monitor::unwatch(const Range& pages) const noexcept {
  uffdio_range request{pages.start, pages.size()};
  return watch(pages) && ioctl(descriptor_, UFFDIO_UNREGISTER, &request) == 0;
}

Monitor::State Monitor::check(const Range& pages) const noexcept {
  constexpr int kMaxTries = 16;
  for (int i = 0; i < kMaxTries; ++i) {
    const int answer = query_mapping(descriptor_, pages);
    if (answer != EAGAIN && !__atomic_load_n(&shared_.reading, __ATOMIC_SEQ_CST)) {
      return answer == EINVAL && watch(pages) ? State::kWatched : State::kOther;
    }
    sched_yield();
  }
  return State::kBusy;
}

// The slot is read first. It was valid if the writer has not wrapped around to it by then.
Monitor::Event Monitor::take_event() noexcept {
  const uint64_t position = read_++;
  const Slot& slot = shared_.ring[position % kRingSize];
  const Range range{__atomic_load_n(&slot.start, __ATOMIC_SEQ_CST),
                    __atomic_load_n(&slot.end, __ATOMIC_SEQ_CST)};
  const uint8_t type = __atomic_load_n(&slot.type, __ATOMIC_SEQ_CST);
  const uint64_t written = __atomic_load_n(&shared_.written, __ATOMIC_SEQ_CST);
  if (written - position >= kRingSize || type == UFFD_EVENT_REMAP) return {Event::Kind::kUnknown};
  return {type == UFFD_EVENT_UNMAP ? Event::Kind::kUnmapped : Event::Kind::kDiscarded, range};
}

// The thread closes the descriptor itself, which ends all watching, because a thread's exit frees
// memory. It is uninstrumented because a sanitizer's runtime unmaps memory while it holds locks.
WEFT_UNINSTRUMENTED void Monitor::run(int stop_descriptor) noexcept {
  const int descriptor = descriptor_;
  // NOLINTNEXTLINE(*-avoid-c-arrays)
  pollfd sources[] = {{descriptor, POLLIN}, {stop_descriptor, POLLIN}};
  __atomic_store_n(&shared_.started, true, __ATOMIC_SEQ_CST);
  while (sources[1].revents == 0) {
    syscall(SYS_ppoll, sources, 2, nullptr, nullptr, 0);
    __atomic_store_n(&shared_.reading, true, __ATOMIC_SEQ_CST);
    uffd_msg event{};
    if (syscall(SYS_read, descriptor, &event, sizeof event) == sizeof event) {
      Slot& slot = shared_.ring[shared_.written % kRingSize];
      __atomic_store_n(&slot.start, event.arg.remove.start, __ATOMIC_SEQ_CST);
      __atomic_store_n(&slot.end, event.arg.remove.end, __ATOMIC_SEQ_CST);
      __atomic_store_n(&slot.type, event.event, __ATOMIC_SEQ_CST);
      __atomic_add_fetch(&shared_.written, 1, __ATOMIC_SEQ_CST);
    }
    __atomic_store_n(&shared_.reading, false, __ATOMIC_SEQ_CST);
  }
  syscall(SYS_close, descriptor);
}

}  // namespace weft::verbs
