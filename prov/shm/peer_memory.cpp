#include "prov/shm/peer_memory.hpp"

#include <poll.h>

#include <filesystem>
#include <fstream>

#include "core/job_report.hpp"
#include "core/log.hpp"
#include "util/backoff.hpp"

namespace weft::shm {
namespace {

// By a signal or a debugger, in all of its threads. Without /proc the answer is no.
bool is_stopped(pid_t process) noexcept try {
  std::error_code error;
  bool any = false;
  for (const auto& task :
       std::filesystem::directory_iterator("/proc/" + std::to_string(process) + "/task", error)) {
    std::string line;
    std::getline(std::ifstream(task.path() / "stat"), line, '\0');
    const size_t name_end = line.rfind(") ");
    if (name_end == line.npos || std::tolower(line[name_end + 2]) != 't') return false;
    any = true;
  }
  return any;
} catch (const std::exception&) {
  return false;
}

}  // namespace

auto PeerMemory::copy(bool write, Iovs local, Iovs remote, size_t size) noexcept -> Result {
  if (!permitted_) return Result::kUnable;
  const CopyResult result = copy_with_process(process_, write, local, remote, size);
  if (result == CopyResult::kDone) return Result::kDone;
  if (result == CopyResult::kFault) return Result::kFault;
  if (result == CopyResult::kForbidden)
    job_report::add_slow_path(
        "the kernel refuses copies between processes, so large messages within a host are "
        "copied twice: set kernel.yama.ptrace_scope=0, or allow process_vm_readv");
  permitted_ = false;
  return Result::kUnable;
}

// Once the peer has closed the link, its application may have put other data there.
auto PeerMemory::read(Iovs to, Iovs from, size_t size) noexcept -> Result {
  const Result result = copy(false, to, from, size);
  std::atomic_thread_fence(std::memory_order_acquire);
  return peer_.state == Lane::kOpen ? result : Result::kUnable;
}

void PeerMemory::announce(Iovs to, uint64_t key) noexcept {
  for (size_t i = 0; i < to.size(); ++i) {
    own_.write_to[i].iov_base = to[i].iov_base;
    std::atomic_ref(own_.write_to[i].iov_len).store(to[i].iov_len, std::memory_order_relaxed);
  }
  own_.writing = key;
}

void PeerMemory::stop_writes(std::optional<uint64_t> key) const noexcept {
  const auto is_announced = [&] {
    const uint64_t announced = peer_.writing;
    return key ? announced == *key : announced != 0;
  };
  if (!is_announced()) return;
  for (auto buffer = peer_.write_to.rbegin(); buffer != peer_.write_to.rend(); ++buffer)
    std::atomic_ref(buffer->iov_len).store(0);
  // No copy takes this long. The peer is frozen in a way that /proc does not show, or it lies.
  constexpr std::chrono::seconds kLongestWait{10};
  poll_until(Deadline(kLongestWait), [&] {
    pollfd hangup{.fd = socket_, .events = POLLRDHUP};
    return !is_announced() || poll(&hangup, 1, 0) > 0 || is_stopped(process_);
  });
}

}  // namespace weft::shm
