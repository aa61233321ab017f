#pragma once

#include <poll.h>

#include <fstream>
#include <optional>

#include "util/fd.hpp"
#include "util/stat_wire.hpp"

namespace weft::test {

// Where this process answers `weft stat`. The name is empty if nowhere.
inline stat_wire::SocketAddress own_stat_socket() {
  const std::string start = "@" + std::string(stat_wire::kPrefix) + std::to_string(getpid()) + "-";
  std::ifstream table("/proc/net/unix");
  for (std::string word; table >> word;) {
    if (word.starts_with(start)) return stat_wire::SocketAddress(word.substr(1));
  }
  return stat_wire::SocketAddress("");
}

// About the first endpoint there.
inline std::optional<stat_wire::Answer> ask_stat(stat_wire::SocketAddress address) {
  const int on = 1;
  const Fd line(socket(AF_UNIX, SOCK_DGRAM, 0), "socket");
  const stat_wire::Question question{stat_wire::kVersion};
  stat_wire::Answer answer{};
  pollfd ready{line.get(), POLLIN};
  setsockopt(line.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
  sendto(line.get(), &question, sizeof question, 0, address.data(), address.size);
  const bool came = poll(&ready, 1, 30000) == 1 && recv(line.get(), &answer, sizeof answer, 0) >= 0;
  return came ? std::optional(answer) : std::nullopt;
}

}  // namespace weft::test
