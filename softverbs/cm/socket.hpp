#pragma once

#include <array>
#include <initializer_list>
#include <optional>

#include "softverbs/link.hpp"
#include "util/address.hpp"
#include "util/fd.hpp"

// The connection manager's transport. A port is a name in the abstract unix namespace, so it
// belongs to one network namespace and one user, and vanishes with its owner.
namespace weft::softverbs {

struct CmMessage {
  enum class Kind : uint32_t { kRequest = 1, kReply, kReject, kReady };
  // The limits of the InfiniBand connection manager.
  static constexpr size_t kRequestData = 56;
  static constexpr size_t kReplyData = 196;
  static constexpr size_t kRejectData = 148;

  uint32_t version = kLayoutVersion;
  Kind kind{};
  Address source;
  Address destination;
  QpInfo qp{};
  uint32_t wanted_qp = 0;  // of an offer to a queue pair that is connected by hand
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t rnr_retries = 0;
  std::array<std::byte, kReplyData> data{};
};

struct Incoming {
  enum class What { kNothing, kKick, kMessage, kEnd };  // anything malformed is the end

  What what = What::kNothing;
  CmMessage message;
  std::array<Fd, 2> files;  // the sender's node segment; in a request, then the link's
};

Fd open_socket();
// Returns the port taken: for zero, a free one below the range that the kernel hands out.
// The ports of a space are the names from `space` on.
uint16_t bind_port(const Fd& socket, uint32_t space, uint16_t port);
// For the names above 65535, which are not ports. False if it is taken.
bool bind_name(const Fd& socket, uint32_t number);
bool connect_to_port(const Fd& socket, uint32_t port) noexcept;
// The process at the other end, if it belongs to this user.
std::optional<pid_t> trusted_peer(const Fd& socket) noexcept;

bool send_message(int socket, const CmMessage& message, std::initializer_list<int> files = {});
Incoming receive_message(int socket) noexcept;

}  // namespace weft::softverbs
