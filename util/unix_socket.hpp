#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <memory>
#include <string_view>

// Unix sockets in the abstract namespace. A name there belongs to a network namespace, has no
// permissions, and vanishes with its socket.
namespace weft {

struct AbstractAddress {
  AbstractAddress() = default;
  explicit AbstractAddress(std::string_view name) noexcept
      : size(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                    name.copy(raw.sun_path + 1, sizeof raw.sun_path - 1))) {}
  // Not const, so that it can also receive an address.
  sockaddr* data() const noexcept {
    return reinterpret_cast<sockaddr*>(const_cast<sockaddr_un*>(&raw));
  }

  sockaddr_un raw{.sun_family = AF_UNIX};
  socklen_t size = sizeof raw;
};

struct AbstractSocket {
  std::string_view name;
  bool connected;  // an accepted socket is listed under its listener's name
  unsigned long inode;
};

// Visits this network namespace's sockets whose names start with `prefix`. Returns false, with
// errno, if the kernel's table cannot be read.
template <class Fn>
bool for_each_abstract_socket(std::string_view prefix, Fn visit) {
  constexpr unsigned kUnconnected = 1;
  const std::unique_ptr<FILE, int (*)(FILE*)> table(fopen("/proc/thread-self/net/unix", "re"),
                                                    fclose);
  if (!table) return false;
  for (std::array<char, 256> line{}; fgets(line.data(), line.size(), table.get()) != nullptr;) {
    const std::string_view text = line.data();
    const size_t at = text.find(" @");
    if (at == text.npos || !text.ends_with('\n')) continue;
    const std::string_view name = text.substr(at + 2, text.size() - at - 3);
    unsigned state = 0;
    unsigned long inode = 0;
    if (name.starts_with(prefix) &&
        sscanf(line.data(), "%*s %*s %*s %*s %*s %x %lu", &state, &inode) == 2) {
      visit(AbstractSocket{name, state != kUnconnected, inode});
    }
  }
  return true;
}

// The number in the given column of a file's first line, or `otherwise`.
inline unsigned read_column(const char* path, int column, unsigned otherwise) noexcept {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fopen(path, "re"), fclose);
  unsigned value = 0;
  for (int i = 0; i <= column; ++i) {
    if (!file || fscanf(file.get(), "%u", &value) != 1) return otherwise;
  }
  return value;
}

// Whether a socket's peer runs as this process's user. The kernel has translated the credentials
// into our user namespace, so the answer holds across containers. But it shows every user that the
// namespace does not map as the overflow uid. Where that is our own uid too, the peer must also be
// a process that we may signal, which the kernel decides by the real identities.
inline bool is_same_user(const ucred& peer) noexcept {
  if (peer.uid != geteuid()) return false;
  static const uid_t overflow_uid = read_column("/proc/sys/kernel/overflowuid", 0, 65534);
  if (peer.uid != overflow_uid) return true;
  const bool maps_every_user = read_column("/proc/self/uid_map", 2, 0) == static_cast<uid_t>(-1);
  return maps_every_user || (peer.pid > 0 && kill(peer.pid, 0) == 0);
}

}  // namespace weft
