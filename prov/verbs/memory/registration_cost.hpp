#pragma once

#include "prov/verbs/device.hpp"

namespace weft::verbs {

// The largest buffer that costs less to copy through registered buffers than to register for one
// transfer. That differs a hundredfold between devices, so it is measured, once in a process for
// each, which takes about a millisecond.
size_t break_even_size(const Device& device, ibv_pd* pd) noexcept;

}  // namespace weft::verbs
