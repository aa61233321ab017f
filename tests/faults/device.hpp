#pragma once

#include <cstdlib>
#include <string_view>

#include "tests/faults/node.hpp"
#include "tests/support/skip.hpp"

// What the device under test has and lacks.
namespace weft::faults {

inline bool has_profile(std::string_view name) {
  const char* profile = std::getenv("SOFTVERBS_PROFILE");
  return on_soft0() && profile != nullptr && std::string_view(profile).find(name) != name.npos;
}

inline bool on_iwarp() {
  return device_name().starts_with("siw") || has_profile("iwarp") || has_profile("cxgb4");
}

inline bool shares_receives() {
  return !on_iwarp() && !has_profile("minimal") && !has_profile("bnxt_re") && !has_profile("irdma");
}

// These report the case as skipped if they return true.
inline bool skips_if(bool lacking, const char* reason) {
  if (lacking) test::report_skip(reason);
  return lacking;
}

inline bool lacks_datagrams() { return skips_if(on_iwarp(), "iWARP has no datagrams"); }

inline bool lacks_inline_data() {
  return skips_if(has_profile("minimal") || has_profile("bnxt_re"),
                  "nothing can be injected on MSG");
}

inline bool lacks_rnr_retry() {
  return skips_if(on_iwarp(), "on iWARP a send does not wait for a receive");
}

inline bool lacks_shared_receives() {
  return skips_if(!shares_receives(), "each peer has receive buffers of its own");
}

}  // namespace weft::faults
