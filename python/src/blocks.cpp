#include "blocks.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "arguments.hpp"
#include "rma.hpp"
#include "transfers.hpp"

namespace weft::python {
namespace {

// Where each block is, on both sides.
struct Blocks {
  std::vector<iovec> local;
  std::vector<fi_rma_iov> remote;
};

[[noreturn]] void refuse(const Operation& operation, const std::string& why) {
  throw py::value_error(operation.name() + (": " + why));
}

iovec place(const Operation& operation, uint64_t offset, size_t size) {
  const size_t room = operation.buffer.size();
  if (offset > room || size > room - offset) {
    refuse(operation, std::to_string(size) + " bytes at offset " + std::to_string(offset) +
                          " do not fit in a buffer of " + std::to_string(room));
  }
  return {static_cast<char*>(operation.buffer.data()) + offset, size};
}

// Without `buffer_offsets`, the blocks follow each other in the buffer.
Blocks locate_all(const Operation& operation, py::handle handle, py::handle offsets, size_t size,
                  py::handle buffer_offsets) {
  const Remote region = to_remote(handle);
  const std::vector<uint64_t> far = to_offsets(offsets, "offsets");
  const bool packed = buffer_offsets.is_none();
  const auto near = packed ? std::vector<uint64_t>() : to_offsets(buffer_offsets, "buffer_offsets");
  if (!packed && near.size() != far.size()) {
    refuse(operation, "there are " + std::to_string(far.size()) + " offsets and " +
                          std::to_string(near.size()) + " buffer_offsets");
  }
  Blocks blocks;
  blocks.local.reserve(far.size());
  blocks.remote.reserve(far.size());
  for (size_t i = 0; i < far.size(); ++i) {
    blocks.local.push_back(place(operation, packed ? i * size : near[i], size));
    blocks.remote.push_back(locate(operation, region, far[i], size));
  }
  return blocks;
}

// On a device, the provider registers each local segment of a part by itself.
std::span<iovec> join_neighbours(std::span<iovec> segments) noexcept {
  size_t last = 0;
  for (const iovec& next : segments.subspan(1)) {
    if (static_cast<char*>(segments[last].iov_base) + segments[last].iov_len == next.iov_base) {
      segments[last].iov_len += next.iov_len;
    } else {
      segments[++last] = next;
    }
  }
  return segments.first(last + 1);
}

// All are posted now, so that they need no further call of the program's. If only some can be, the
// operation fails when those have ended.
//
// The provider's thread stands back while the CQ is being read. Otherwise it would wake for each
// part, to contend for the lock.
ssize_t post_all(Endpoint& endpoint, fid_ep* ep, Operation& operation, Blocks& blocks) {
  constexpr size_t kPartsPerTurn = 8;
  const size_t per_part = endpoint.most_segments();
  const size_t total = blocks.local.size();
  operation.parts = 0;
  for (size_t first = 0; first < total; first += per_part) {
    if (operation.parts % kPartsPerTurn == 0) endpoint.make_progress();
    const size_t count = std::min(per_part, total - first);
    const std::span local = join_neighbours(std::span(blocks.local).subspan(first, count));
    const fi_msg_rma part{.msg_iov = local.data(),
                          .iov_count = local.size(),
                          .addr = operation.peer->index,
                          .rma_iov = &blocks.remote[first],
                          .rma_iov_count = count,
                          .context = &operation};
    const ssize_t status = post_rma(ep, part, first + count < total ? FI_MORE : 0);
    if (status != 0) {
      operation.result.error = static_cast<int>(-status);
      return operation.parts == 0 ? status : 0;
    }
    ++operation.parts;
  }
  return 0;
}

}  // namespace

OperationPtr start_blocks(Operation::Kind kind, Endpoint& endpoint, py::handle buffer,
                          py::handle peer, py::handle handle, py::handle offsets, py::handle size,
                          py::handle buffer_offsets) {
  OperationPtr operation = prepare(kind, endpoint, buffer, to_peer(peer, endpoint));
  const size_t block_size = to_unsigned(size, "size");
  Blocks blocks = locate_all(*operation, handle, offsets, block_size, buffer_offsets);
  operation->size = blocks.local.size() * block_size;
  if (operation->size == 0) {
    endpoint.require_open();
    operation->buffer.release();
    operation->done = true;
    return operation;
  }
  endpoint.post(operation, [&](fid_ep* ep) { return post_all(endpoint, ep, *operation, blocks); });
  return operation;
}

}  // namespace weft::python
