#pragma once

#include <array>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "util/unix_socket.hpp"
#include "weft/fi_ext_weft.h"

// What `weft stat` and the plug-in say to each other: one datagram each way for each endpoint, over
// an abstract unix socket. Any change needs a new kVersion.
namespace weft::stat_wire {

inline constexpr uint32_t kVersion = 4;
// The socket's name goes on with the process's id, a dash and anything.
inline constexpr std::string_view kPrefix = "weft-stat-";

using Name = std::array<char, 64>;  // may lack its terminator

// Operations of one kind that wait for one peer.
struct Wait {
  enum class Kind : uint32_t {
    kConnection,
    kCredits,
    kQueue,
    kAnswer,
    kReply,
    kDevice,
    kReceive,
    kTaggedReceive,
    kUnexpected,
    kTaggedUnexpected,
  };

  Name peer;  // empty for any
  Kind kind;
  uint32_t ignored;  // the lower half of the oldest receive's mask
  uint64_t count;
  uint64_t tag;  // of the oldest
};

// A port that an RDM endpoint may use. The bytes are of large messages, and of its own RMA.
struct Port {
  Name device;
  uint8_t number;
  uint8_t is_up;
  uint16_t gigabits;
  uint32_t links;
  uint64_t bytes_in;
  uint64_t bytes_out;
};

// Asks for the first endpoint whose id is `from` or higher, and has it list its waits anew.
struct Question {
  uint32_t version;
  uint32_t zero;
  uint64_t from;
};

struct Answer {
  enum class Outcome : uint32_t { kEndpoint, kNoMore, kOtherUser, kOtherVersion };

  uint32_t version;
  Outcome outcome;
  uint64_t id;
  Name type;
  Name device;
  Name address;
  fi_weft_counters counters;
  uint64_t port_count;
  std::array<Port, 15> ports;
  uint64_t listings;    // how often it has listed its waits, which only progress does
  uint64_t wait_count;  // may exceed what follows
  std::array<Wait, 128> waits;
};

// What a process appends to the file of `weft run --report`.
struct Record {
  enum class Kind : uint32_t {
    kOpened,     // the endpoint `id`
    kClosed,     // or its process is exiting. The text names its devices
    kConnected,  // over the device in the text
    kSlowPath,
  };

  uint32_t version;
  Kind kind;
  int64_t process;
  uint64_t id;
  std::array<char, 256> text;  // may lack its terminator
  fi_weft_counters counters;
  decltype(Answer::ports) ports;
};

inline Name name_of(std::string_view text) noexcept {
  Name name{};
  text.copy(name.data(), name.size());
  return name;
}

using SocketAddress = AbstractAddress;

struct Arrival {
  size_t size = 0;
  SocketAddress from;
  ucred sender{};
};

// Takes a datagram, if there is one. The socket needs SO_PASSCRED, and the credentials then leave
// no room for descriptors.
inline std::optional<Arrival> receive(int socket, std::span<std::byte> into) noexcept {
  Arrival arrival;
  iovec buffer{into.data(), into.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
  msghdr message{&arrival.from.raw, arrival.from.size, &buffer, 1, control.data(), control.size()};
  const ssize_t size = recvmsg(socket, &message, MSG_DONTWAIT);
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (size < 0 || header == nullptr || header->cmsg_type != SCM_CREDENTIALS) return {};
  std::memcpy(&arrival.sender, CMSG_DATA(header), sizeof arrival.sender);
  arrival.size = size;
  arrival.from.size = message.msg_namelen;
  return arrival;
}

}  // namespace weft::stat_wire
