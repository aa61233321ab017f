#pragma once

#include "prov/verbs/api.hpp"

namespace weft::verbs {

// Works around two faults that only the kernel's Soft-iWARP has. Call it once for such a device,
// before the first queue pair is made.
void prepare_soft_iwarp(const Api& api, ibv_context* context) noexcept;

}  // namespace weft::verbs
