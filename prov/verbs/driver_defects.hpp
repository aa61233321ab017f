#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace weft::verbs {

// Of rdma-core, as in 44.2.
struct Release {
  // From the name of libibverbs' file, such as libibverbs.so.1.14.44.2.
  static std::optional<Release> of_library(std::string_view file) noexcept;
  // That of this process. No call tells it.
  static std::optional<Release> loaded() noexcept;

  unsigned major;
  unsigned minor;
};

// The features that a vendor's user-space driver gets wrong, where no way of using them is safe and
// no probe would show it. docs/nics.md has the evidence.
struct DriverDefects {
  // An unknown release is taken to have all of its vendor's.
  static DriverDefects of(uint32_t vendor, std::optional<Release> release) noexcept;

  bool shared_receives = false;  // polling crashes once a queue pair on an SRQ has failed
  bool inline_data = false;      // it is garbled
  bool atomics = false;          // fetch-and-add adds something else
  bool immediates = false;       // a write with immediate data completes as a receive
  bool retransmission = false;   // it goes wrong after a lost packet, and nothing avoids that
};

}  // namespace weft::verbs
