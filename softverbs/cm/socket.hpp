#pragma once

#include <sys/socket.h>

#include <array>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "softverbs/link.hpp"
#include "util/address.hpp"
#include "util/local_socket.hpp"

// The sockets between soft0's agents. Both ends of every connection ask trusted_peer().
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
  uint8_t retries = 0;  // a request's holds for both sides
  uint8_t rnr_retries = 0;
  uint8_t data_size = 0;
  std::array<std::byte, kReplyData> data{};
};

struct Incoming {
  enum class What { kNothing, kKick, kMessage, kEnd };  // anything malformed is the end

  What what = What::kNothing;
  CmMessage message;
  PassedFiles files;  // the sender's node segment; in a request, then the link's
};

// The process at the other end, if it belongs to this user. Zero if we cannot see its id.
std::optional<pid_t> trusted_peer(const Fd& socket) noexcept;

bool send_message(int socket, const CmMessage& message, std::initializer_list<int> files = {});
Incoming receive_message(int socket) noexcept;

}  // namespace weft::softverbs
