#pragma once

#include <string_view>

#include "core/object.hpp"
#include "weft/fi_ext_weft.h"

namespace weft {

// A caller with a shorter structure gets the first counters. A longer structure is padded with
// zeros.
template <class T>
void read_counters(T& endpoint, fi_weft_counters* into, size_t size) {
  const fi_weft_counters counters = endpoint.counters();
  std::memset(&required(into, "counters"), 0, size);
  std::memcpy(into, &counters, std::min(size, sizeof counters));
}

// Implements fi_open_ops for an endpoint T that has counters().
template <class T>
Status open_stat_ops(const char* name, uint64_t flags, void** ops) {
  static constinit fi_weft_ops_stat table{sizeof table, op<&read_counters<T>>};
  if (name == nullptr || std::string_view(name) != FI_WEFT_OPS_STAT) return Status::kNotImplemented;
  allow_flags(flags, 0);
  required(ops, "ops") = &table;
  return Status::kOk;
}

}  // namespace weft
