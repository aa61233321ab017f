#include "posting.hpp"

#include <rdma/fi_tagged.h>
#include <weft/fi_ext_weft.h>

#include <utility>

namespace weft::python {
namespace {

ssize_t post_with(uint64_t flags, fid_ep& endpoint, Operation& receive, fi_addr_t sender,
                  iovec into = {}) noexcept {
  const fi_msg_tagged message{.msg_iov = &into,
                              .iov_count = 1,
                              .addr = sender,
                              .tag = receive.tag,
                              .ignore = receive.ignored,
                              .context = &receive};
  return fi_trecvmsg(&endpoint, &message, flags | FI_COMPLETION);
}

}  // namespace

ssize_t post_to_provider(fid_ep& endpoint, Operation& receive) {
  const fi_addr_t sender = receive.peer_index();
  if (receive.kind == Operation::Kind::kRecv) {
    char* const copy = receive.result.copy.get();
    return fi_trecv(&endpoint, copy != nullptr ? copy : receive.buffer.data(),
                    receive.buffer.size(), nullptr, sender, receive.tag, receive.ignored, &receive);
  }
  const uint64_t claim = receive.kind == Operation::Kind::kRecvBytes ? FI_CLAIM : 0;
  return post_with(FI_PEEK | FI_WEFT_PEEK_WAIT | claim, endpoint, receive, sender);
}

ssize_t peek_at_provider(fid_ep& endpoint, Operation& receive, fi_addr_t sender) {
  return post_with(FI_PEEK, endpoint, receive, sender);
}

// A message for which there is no memory is received into nothing, which lets its sender go on.
bool fetch_claimed(fid_ep& endpoint, Operation& receive, Completion& entry) noexcept {
  if (receive.kind != Operation::Kind::kRecvBytes) return false;
  if (std::exchange(receive.claimed, false) || entry.error != 0) {
    if (entry.error == FI_ETRUNC) entry.error = FI_ENOMEM;
    return false;
  }
  std::unique_ptr<char[]>& copy = receive.result.copy;
  copy.reset(new (std::nothrow) char[entry.size]);
  const ssize_t status =
      post_with(FI_CLAIM, endpoint, receive, FI_ADDR_UNSPEC, {copy.get(), copy ? entry.size : 0});
  entry.error = static_cast<int>(-status);
  entry.kept = 0;
  return receive.claimed = status == 0;
}

}  // namespace weft::python
