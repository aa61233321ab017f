#pragma once

#include "prov/verbs/channel/send_path.hpp"

// RDMA reads and writes of the application's buffers, for the rendezvous and for RMA. The operation
// has an Access.
namespace weft::verbs::channel {

// As rdm::Link::pin(). `rights` are those that the buffers are registered with.
bool pin_buffers(Context& operation, const Rail& rail, size_t eager_size, int rights) noexcept;

// Posts what is left of the operation, with the segments of `remote`. The last request is signaled.
Status post_rdma(SendPath& sends, Context& operation, const Access& remote,
                 ibv_wr_opcode opcode) noexcept;

}  // namespace weft::verbs::channel
