#pragma once

#include "core/atomics.hpp"
#include "core/hints.hpp"
#include "core/info.hpp"
#include "prov/verbs/interfaces.hpp"

namespace weft::verbs {

// The most that an endpoint of this type can do on the interface, in the form that apply_hints()
// takes. Null if the type does not run there.
Info make_offer(const Interface& interface, fi_ep_type type, bool with_device_memory = false);

fid_nic* describe_nic(const Interface& interface);

// How many elements one atomic may have if the device does it, or zero.
size_t device_atomic_limit(AtomicForm form, fi_datatype datatype, fi_op op) noexcept;

// fi_getinfo: a list with an entry for each endpoint type, device and address that suits the
// arguments. Null if there is none.
Info find_offers(uint32_t api_version, const char* node, const char* service, uint64_t flags,
                 const fi_info* hints);

}  // namespace weft::verbs
