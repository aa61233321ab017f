#pragma once

#include "prov/shm/layout.hpp"
#include "util/local_socket.hpp"

namespace weft::shm {

// A request for a link, or the answer. Its files are the sender's doorbell, then the link's segment
// if it is an answer, and then the sender's key table if it has one.
struct Hello {
  enum class Kind : uint16_t {
    kRequest,
    kYes,
    kRetry,  // ask again in a moment, unless a request in the other direction has succeeded
  };

  bool is_usable() const noexcept {
    const auto is_inet = [](const rdm::PeerName& name) {
      return name.address.family() == AF_INET || name.address.family() == AF_INET6;
    };
    return version == rdm::kWireVersion && is_inet(from) && is_inet(to) &&
           sizes.eager >= rdm::kLeastEagerSize && sizes.eager <= sizes.longest &&
           sizes.longest <= rdm::kMostEagerSize && credits >= rdm::kLeastCredits &&
           bit < Doorbell::kBits;
  }

  PacketSizes agree_with(PacketSizes ours) const noexcept {
    return {std::min(sizes.eager, ours.eager), std::min(sizes.longest, ours.longest)};
  }

  uint16_t version = rdm::kWireVersion;
  Kind kind{};
  uint16_t credits = 0;  // how many packets its sender may be sent
  uint16_t bit = 0;      // of its sender's doorbell
  PacketSizes sizes{};   // that its sender takes
  rdm::PeerName from;
  rdm::PeerName to;
};

// A Hello as it has arrived.
struct Greeting {
  // Nothing if none is waiting. One that is not usable stands for the end of the connection too.
  static std::optional<Greeting> receive(const Fd& socket) noexcept {
    Greeting greeting;
    const std::optional<size_t> size = receive_with_files(
        socket.get(), std::as_writable_bytes(std::span(&greeting.hello, 1)), greeting.files);
    if (!size) return std::nullopt;
    if (*size != sizeof(Hello)) greeting.hello = {};
    return greeting;
  }

  const Fd& doorbell() const noexcept { return files[0]; }
  const Fd& segment() const noexcept { return files[1]; }
  const Fd& keys() const noexcept { return files[hello.kind == Hello::Kind::kRequest ? 1 : 2]; }

  Hello hello;
  PassedFiles files;
};

// The process at the other end of a socket, if it is this user's. Zero if we cannot see its id.
inline std::optional<pid_t> trusted_peer(const Fd& socket) noexcept {
  const std::optional<ucred> peer = credentials_of_peer(socket);
  return peer && is_same_user(*peer) ? std::optional(peer->pid) : std::nullopt;
}

}  // namespace weft::shm
