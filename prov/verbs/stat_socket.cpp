#include "prov/verbs/stat_socket.hpp"

#include <atomic>
#include <chrono>
#include <memory>

#include "core/job_report.hpp"
#include "core/log.hpp"

namespace weft::verbs {
namespace {

using stat_wire::Record;

void report_closed(Observed& endpoint) noexcept {
  if (!job_report::is_wanted()) return;
  static_cast<void>(attempt([&] {
    const auto answer = std::make_unique<stat_wire::Answer>();
    endpoint.answer_stat(*answer);
    Record record{.kind = Record::Kind::kClosed,
                  .id = answer->id,
                  .counters = answer->counters,
                  .ports = answer->ports};
    std::ranges::copy(answer->device, record.text.begin());
    job_report::add(record);
  }));
}

// The ids outlast the socket, as a process may open one fabric after another.
constinit std::atomic<uint64_t> last_id{0};

}  // namespace

// The time tells it from the socket of a process that has the same id in another container.
StatSocket::StatSocket()
    : socket_(Fd::close_on_fork([] { return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); })) {
  const auto time = std::chrono::steady_clock::now().time_since_epoch().count();
  stat_wire::SocketAddress address(std::string(stat_wire::kPrefix) + std::to_string(getpid()) +
                                   '-' + std::to_string(time));
  const int on = 1;
  if (socket_ && setsockopt(fd(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0 &&
      bind(fd(), address.data(), address.size) == 0) {
    return;
  }
  Log().info("weft stat will not see this process: %s", describe(from_errno(errno)));
  socket_ = {};
}

void StatSocket::add(Observed& endpoint) {
  if (endpoint.stat_id == 0) endpoint.stat_id = ++last_id;
  endpoints_[endpoint.stat_id] = &endpoint;
  job_report::add({.kind = Record::Kind::kOpened, .id = endpoint.stat_id});
}

void StatSocket::remove(const Observed& endpoint) noexcept {
  if (const auto removed = endpoints_.extract(endpoint.stat_id)) report_closed(*removed.mapped());
}

void StatSocket::report_all() noexcept {
  for (const auto& [id, endpoint] : endpoints_) report_closed(*endpoint);
}

void StatSocket::answer() {
  using Outcome = stat_wire::Answer::Outcome;
  stat_wire::Question question{};
  auto arrival = stat_wire::receive(fd(), std::as_writable_bytes(std::span(&question, 1)));
  if (!arrival) return;
  stat_wire::Answer answer{.version = stat_wire::kVersion};
  if (!is_same_user(arrival->sender)) {
    answer.outcome = Outcome::kOtherUser;
  } else if (question.version != stat_wire::kVersion) {
    answer.outcome = Outcome::kOtherVersion;
  } else {
    answer.outcome = look_up(question.from, answer);
  }
  sendto(fd(), &answer, sizeof answer, MSG_DONTWAIT | MSG_NOSIGNAL, arrival->from.data(),
         arrival->from.size);
}

stat_wire::Answer::Outcome StatSocket::look_up(uint64_t from, stat_wire::Answer& answer) {
  const auto found = endpoints_.lower_bound(from);
  if (found == endpoints_.end()) return stat_wire::Answer::Outcome::kNoMore;
  found->second->answer_stat(answer);
  return stat_wire::Answer::Outcome::kEndpoint;
}

}  // namespace weft::verbs
