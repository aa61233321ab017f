#pragma once

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>

#include "prov/verbs/memory/range.hpp"

// Some calls take pages out of a mapping that stays, and userfaultfd reports nothing. One example
// is MADV_GUARD_INSTALL. Another is shmat(SHM_REMAP) and shmdt, with an mremap that grows back over
// the hole. Linux hides which page is at an address, but such a page is either still missing or has
// been faulted in again, and the two functions here show those cases.
namespace weft::verbs {

// Counts the faults of all threads, also those that the kernel takes in their system calls. A fault
// that another process takes here, as in process_vm_writev, counts for that process.
inline int64_t count_page_faults() noexcept {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

inline bool is_resident(Range pages) noexcept {
  std::array<unsigned char, 1024> flags{};
  while (pages.start < pages.end) {
    const size_t count = std::min(pages.size() / page_size(), flags.size());
    if (mincore(pages.data(), count * page_size(), flags.data()) != 0) return false;
    unsigned all = 1;
    for (size_t i = 0; i < count; ++i) all &= flags[i];
    if (all == 0) return false;
    pages.start += count * page_size();
  }
  return true;
}

}  // namespace weft::verbs
