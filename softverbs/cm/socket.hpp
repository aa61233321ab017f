#pragma once

#include <sys/socket.h>

#include <array>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "softverbs/link.hpp"
#include "util/address.hpp"
#include "util/fd.hpp"

// The sockets between soft0's agents. Their names are in the abstract unix namespace, and hold no
// user id, since one user has different ids inside and outside a container. Both ends of every
// connection ask trusted_peer() instead.
namespace weft::softverbs {

inline constexpr std::string_view kNamePrefix = "softverbs/";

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

Fd open_socket(int type = SOCK_SEQPACKET);
// False if the name is taken.
bool bind_name(const Fd& socket, std::string_view name);
bool connect_to_name(const Fd& socket, std::string_view name) noexcept;
// Empty, with errno, if nobody is waiting or there is no descriptor for it.
Fd accept_caller(const Fd& listener) noexcept;
// The process at the other end, if it belongs to this user. Zero if we cannot see its id.
std::optional<pid_t> trusted_peer(const Fd& socket) noexcept;

bool send_message(int socket, const CmMessage& message, std::initializer_list<int> files = {});
Incoming receive_message(int socket) noexcept;

}  // namespace weft::softverbs
