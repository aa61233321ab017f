#pragma once

#include <cstdint>

namespace weft::softverbs {

// Which kind of device soft0 plays. The defaults are its own; the others take things away, to
// enforce what a software device would otherwise hide.
struct Profile {
  uint32_t max_work_requests = 32768;
  uint32_t max_cq_entries = (1U << 22) - 1;
  uint32_t max_sges = 8;
  uint32_t max_read_sges = 8;
  uint32_t max_inline = 512;
  uint32_t max_message = 1U << 30;
  uint64_t largest_window = UINT64_MAX;
  uint32_t vendor_id = 0xFFFFFF;  // nobody's
  uint32_t part_id = 0;
  bool shared_receives = true;
  bool windows = true;
  bool claims_windows = false;  // in its flags, though it has none
  bool thread_domains = true;
  bool atomics = true;
  bool immediates = true;
  bool datagrams = true;
  bool dmabufs = true;
  bool ethernet = false;
  bool iwarp = false;             // docs/softverbs.md lists its rules
  bool poisons_errors = false;    // the undefined fields of a failed completion are garbage
  bool established_late = false;  // data reaches the accepting side before ESTABLISHED does
  bool works_late = false;        // nothing is read or written during the call that posts it

  // What vendors' drivers do. docs/nics.md names the source of each.
  bool has_quirks = false;
  bool prices_registration = false;
  bool queues_of_blocks = false;       // they are pinned, and inline room takes from their depth
  bool garbles_inline_data = false;    // of several elements, or of more than 16 bytes
  bool inlines_first_element = false;  // and drops the others
  bool repeats_length = false;         // for a request with no element, from the one before it
  bool reads_absent_element = false;   // of RDMA that has none
  bool checks_empty_write = false;     // for the key 0
  bool adds_swap_operand = false;      // in a fetch-and-add
  bool hides_write_immediate = false;  // it completes as a receive
  bool vlan_in_length = false;         // of a datagram
  bool blames_oldest = false;          // request without a completion, even one that has succeeded
  bool dies_on_srq_flush = false;      // the CQ does, where the real driver crashes
  bool echoes_request = false;         // as the data of a rejection, on iWARP

  const char* problem = nullptr;  // with a SOFTVERBS_ variable; there is then no device
};

// From the names in SOFTVERBS_PROFILE, which is read once.
const Profile& profile() noexcept;

}  // namespace weft::softverbs
