#pragma once

#include <rdma/fabric.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "util/address.hpp"
#include "util/status.hpp"

namespace weft {

struct FreeInfo {
  void operator()(fi_info* info) const noexcept { fi_freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

// Has libfabric allocate the copy, because its structures may be larger than our headers say. A
// null argument gives a blank info.
Info copy_info(const fi_info* info);
// Fails unless the info has all five attribute structures.
const fi_info& complete_info(const fi_info* info);

// These replace a field that fi_freeinfo will free.
void set_text(char*& field, const std::string& text);
void set_source(fi_info& info, const Address& address);
void set_destination(fi_info& info, const Address& address);

// Returns nothing for a null address, and fails on a malformed one.
std::optional<Address> source_of(const fi_info& info);
std::optional<Address> destination_of(const fi_info& info);
Address parse_address(const void* data, size_t size);

// Copies as much as fits, as fi_getname does, and sets `size` to the whole length.
Status export_address(const Address& address, void* buffer, size_t* size);

// The FI_ADDR_STR form, such as fi_sockaddr_in://192.0.2.1:7.
std::string address_uri(const Address& address);

// Looks up a host (a name, a number or the FI_ADDR_STR form) and a service, either of which may be
// null. It honours FI_SOURCE and FI_NUMERICHOST. Empty, with a log line, if they name nothing.
std::vector<Address> resolve(const char* node, const char* service, uint64_t flags);

// The host `steps` after `first`, which is a numeric address or a name that ends in a number.
// Fails if it is neither.
std::string nth_host(const std::string& first, size_t steps);

}  // namespace weft
