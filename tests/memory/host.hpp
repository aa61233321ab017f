#pragma once

#include <functional>
#include <string>

// The process that a case runs in, and the device that it runs on.
namespace weft::memory_test {

// FI_WEFT_DEVICE, or soft0; WEFT_TEST_ADDRESS, or 127.0.0.1.
std::string device_name();
std::string host_address();
inline bool on_soft_roce() { return device_name().starts_with("rxe"); }

// Runs `body` in a new process, as settings, limits and the cache all belong to a process. Only a
// REQUIRE or an exception fails the case from there: a CHECK would go unnoticed.
void in_own_process(const std::function<void()>& body);
// The same, but reports the case as skipped on a host where the cache cannot watch memory.
void in_own_process_with_userfaultfd(const std::function<void()>& body);

// Spins until `done` returns true. Throws at the deadline, so any thread may call it.
void wait_for(const char* what, const std::function<bool()>& done);

void set_variable(const char* name, size_t value);
void drop_capabilities();
// As `ulimit -l` does for an ordinary user with default settings. Call it before anything is
// opened.
void limit_locked_memory(size_t bytes);
// As a container's seccomp profile does.
void forbid_userfaultfd();

// What the kernel holds for this process. Both are always zero on soft0.
size_t pinned_bytes();
size_t regions_in_kernel();

}  // namespace weft::memory_test
