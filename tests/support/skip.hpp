#pragma once

#include <cstdio>

#include "tests/support/catch.hpp"
#if WEFT_CATCH_MAJOR >= 3
#include <catch2/interfaces/catch_interfaces_capture.hpp>
#endif

namespace weft::test {

// Says that this host cannot run the current case, which should then return. Catch2 2 has no skips,
// so catch_cases in tests/suites.sh finds this line, and takes the case out of the passes.
inline void report_skip(const char* reason) {
  std::printf("skipped %s: %s\n", Catch::getResultCapture().getCurrentTestName().c_str(), reason);
  std::fflush(stdout);
}

}  // namespace weft::test
