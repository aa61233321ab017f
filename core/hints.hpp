#pragma once

#include <rdma/fabric.h>

#include <optional>

namespace weft {

// Narrows `offer` to what `hints` (possibly null) ask for, as fi_getinfo(3) describes. Addresses
// are the caller's business. Returns null on a match, or else the name of the attribute that
// cannot be met.
//
// In the offer, numbers are upper limits; op_flags hold every flag that may be a default;
// FI_RX_CQ_DATA and the MR modes other than FI_MR_LOCAL are needed only for RMA and atomics; and
// FI_MR_LOCAL is only preferred.
const char* apply_hints(fi_info& offer, size_t default_queue_size, const fi_info* hints) noexcept;

// Checks limits as apply_hints() does, without changing the offer. It is for the info that is given
// to calls such as fi_endpoint, which the application may have edited.
const char* find_excess(const fi_info& offer, const fi_info& wanted) noexcept;

inline size_t default_queue_size(fi_ep_type type) noexcept {
  return type == FI_EP_RDM ? 4096 : 384;
}

// The DSCP of a traffic class; a label gets that of RFC 4594's nearest class. Nothing if unknown.
std::optional<uint8_t> dscp_of(uint32_t tclass) noexcept;

// Whether the application passes descriptors, or uses our keys and virtual addresses.
bool registers_locally(const fi_info& info) noexcept;
bool uses_provider_keys(const fi_info& info) noexcept;

}  // namespace weft
