#pragma once

#include <cstdint>

namespace weft::softverbs {

// Which kind of device soft0 plays. The defaults are its own; the others take things away, to
// enforce what a software device would otherwise hide.
struct Profile {
  uint32_t max_work_requests = 32768;
  uint32_t max_cq_entries = (1U << 22) - 1;
  uint32_t max_sges = 8;
  uint32_t max_inline = 512;
  uint32_t max_message = 1U << 30;
  bool shared_receives = true;
  bool windows = true;
  bool atomics = true;
  bool immediates = true;
  bool datagrams = true;
  // No RNR retry; a read's sink needs remote write; the accepting side's requests wait until the
  // connecting side has sent; and a send completes before it is delivered.
  bool iwarp = false;
  bool poisons_errors = false;    // the undefined fields of a failed completion are garbage
  bool established_late = false;  // data reaches the accepting side before ESTABLISHED does
  bool works_late = false;        // nothing is read or written during the call that posts it
  const char* problem = nullptr;  // with a SOFTVERBS_ variable; there is then no device
};

// From SOFTVERBS_PROFILE, which is read once: infiniband, iwarp or minimal, with or without late,
// separated by commas.
const Profile& profile() noexcept;

}  // namespace weft::softverbs
