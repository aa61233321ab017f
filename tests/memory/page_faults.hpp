#pragma once

// The cache distrusts its entries after any page fault. In this program getrusage reports none, so
// that what is cached never depends on what a case allocates, and so that userfaultfd alone must
// find every change that it can.
namespace weft::memory_test {

// From now on getrusage reports the kernel's counts.
void report_page_faults();

}  // namespace weft::memory_test
