#include "softverbs/cm/socket.hpp"

#include "softverbs/log.hpp"

namespace weft::softverbs {
namespace {

// A user who keeps trying is named once, and so cannot fill the log.
void warn_of_other_user(uid_t user) noexcept {
  static constinit std::atomic<uid_t> last{static_cast<uid_t>(-1)};
  if (last.exchange(user) == user) return;
  warn(
      "soft0 refuses a peer that belongs to another user: it has uid %u, and this process has %u%s",
      user, geteuid(), user == geteuid() ? ", which here also stands for every unmapped user" : "");
}

}  // namespace

std::optional<pid_t> trusted_peer(const Fd& socket) noexcept {
  const std::optional<ucred> peer = credentials_of_peer(socket);
  if (!peer) return std::nullopt;
  if (is_same_user(*peer)) return peer->pid;
  warn_of_other_user(peer->uid);
  return std::nullopt;
}

bool send_message(int socket, const CmMessage& message, std::initializer_list<int> files) {
  return send_with_files(socket, bytes_of(message), files);
}

Incoming receive_message(int socket) noexcept {
  using What = Incoming::What;
  Incoming incoming;
  const std::optional<size_t> size = receive_with_files(
      socket, std::as_writable_bytes(std::span(&incoming.message, 1)), incoming.files);
  if (!size) return incoming;
  const bool whole = size == sizeof(CmMessage) && incoming.message.version == kLayoutVersion;
  incoming.what = whole ? What::kMessage : size == 1 ? What::kKick : What::kEnd;
  return incoming;
}

}  // namespace weft::softverbs
