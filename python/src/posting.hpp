#pragma once

#include <rdma/fi_endpoint.h>

#include "operation.hpp"

// How each kind of receive is given to the provider. All wait in its one queue, and so match in the
// order posted. The caller has the endpoint's mutex.

namespace weft::python {

// These two return libfabric's status. The peek does not wait for a message.
ssize_t post_to_provider(fid_ep& endpoint, Operation& receive);
ssize_t peek_at_provider(fid_ep& endpoint, Operation& receive, fi_addr_t sender);

// A receive without a buffer has two CQ entries: the first claims a message and gives its size.
// Returns whether this was that one, and the message is on its way.
bool fetch_claimed(fid_ep& endpoint, Operation& receive, Completion& entry) noexcept;

}  // namespace weft::python
