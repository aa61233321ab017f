#pragma once

#include "prov/verbs/device.hpp"

namespace weft::verbs {

// If the device is the kernel's Soft-iWARP, this works around two faults that no other has. Call it
// once, before the first queue pair is made.
void prepare_soft_iwarp(const Device& device) noexcept;

}  // namespace weft::verbs
