#pragma once

#include <rdma/fabric.h>

namespace weft {

// Narrows `offer` to what `hints` (possibly null) ask for, as fi_getinfo(3) describes. Addresses
// are the caller's business. Returns null on a match, or else the name of the attribute that
// cannot be met.
//
// In the offer, numbers are upper limits; op_flags hold every flag that may be a default;
// FI_RX_CQ_DATA and the MR modes other than FI_MR_LOCAL are needed only for RMA; and FI_MR_LOCAL is
// only preferred.
const char* apply_hints(fi_info& offer, size_t default_queue_size, const fi_info* hints,
                        uint32_t api_version) noexcept;

// As apply_hints(), but leaves the offer alone: for the info given to fi_endpoint and its like,
// which the application may have edited.
const char* find_excess(const fi_info& offer, const fi_info& wanted) noexcept;

// Whether the application passes descriptors, or uses our keys and virtual addresses.
bool registers_locally(const fi_info& info) noexcept;
bool uses_provider_keys(const fi_info& info) noexcept;

}  // namespace weft
