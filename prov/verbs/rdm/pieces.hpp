#pragma once

#include "prov/verbs/rdm/connection.hpp"

// RDMA on the application's own buffers, for rendezvous and for RMA. The operation has an Access.
namespace weft::verbs::rdm {

// Registers the first `size` bytes of the buffers, until the operation ends. False if locked memory
// has run out. It throws for any other cause, such as an address that is not mapped.
bool register_buffers(Context& operation, const Rail& rail, size_t size, int access);

// Posts the next request: as much as lies in one buffer and one segment. The last is signaled.
Status post_piece(Connection& connection, Context& operation, ibv_wr_opcode opcode);

}  // namespace weft::verbs::rdm
