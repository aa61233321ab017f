#include "prov/verbs/stat_socket.hpp"

#include <chrono>

#include "core/log.hpp"

namespace weft::verbs {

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
  if (endpoint.stat_id == 0) endpoint.stat_id = ++last_id_;
  endpoints_[endpoint.stat_id] = &endpoint;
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
