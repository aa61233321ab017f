#include "prov/verbs/stat_socket.hpp"

#include <algorithm>
#include <bit>
#include <chrono>

#include "core/log.hpp"
#include "util/uninstrumented.hpp"

namespace weft::verbs {

fi_weft_counters glance_at(const fi_weft_counters& counters) noexcept {
  std::array<uint64_t, sizeof counters / sizeof(uint64_t)> copy{};
  for (size_t i = 0; i < copy.size(); ++i) {
    copy[i] = glance(reinterpret_cast<const uint64_t*>(&counters)[i]);
  }
  return std::bit_cast<fi_weft_counters>(copy);
}

// The time tells it from a socket that a forked child has kept, or that of another container.
StatSocket::StatSocket() : socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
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
  if (endpoint.id_ == 0) endpoint.id_ = ++last_id_;
  endpoints_[endpoint.id_] = &endpoint;
}

void StatSocket::answer() {
  using Outcome = stat_wire::Answer::Outcome;
  stat_wire::Question question{};
  auto arrival = stat_wire::receive(fd(), std::as_writable_bytes(std::span(&question, 1)));
  if (!arrival) return;
  stat_wire::Answer answer{.version = stat_wire::kVersion};
  if (arrival->sender.uid != geteuid()) {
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
  Observed& endpoint = *found->second;
  endpoint.fill_in(answer);
  answer.id = endpoint.id_;
  answer.listings = endpoint.listings_;
  answer.wait_count = endpoint.waits_.size();
  std::copy_n(endpoint.waits_.begin(), std::min(answer.wait_count, answer.waits.size()),
              answer.waits.begin());
  endpoint.ask_for_waits();
  return stat_wire::Answer::Outcome::kEndpoint;
}

}  // namespace weft::verbs
