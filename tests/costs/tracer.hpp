#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

// Finds the cache lines that some code reads and writes, on x86-64. It takes all access to data
// away, notes each fault, lets that one instruction through, and takes the access away again.
//
// It leaves out what each thread has for itself (the stack and thread-local storage) and the test
// program's static data. An access that straddles two grains of a page counts for the first. The
// process must have one thread, and a system call that is given traced memory fails.
namespace weft::cost_test {

inline constexpr uintptr_t kLineSize = 64;
// Accesses are told apart as finely as the heap aligns its blocks.
inline constexpr uintptr_t kGrainSize = 16;

// Shared memory that is mapped twice has one name for each line.
struct Line {
  auto operator<=>(const Line&) const = default;

  uint64_t inode;   // 0 for private memory
  uint64_t offset;  // in that file, or else the address
};

// The first write to a grain or a line, or else the first read.
struct Touch {
  uintptr_t address;
  uintptr_t instruction;
  bool written;
};

struct Trace {
  std::map<Line, Touch> lines;
  std::vector<Touch> writes;  // one for each grain
};

Trace trace(const std::function<void()>& code);

// Names the mappings of the address and of the instruction, the latter as addr2line takes it.
std::string describe(const Touch& touch);

}  // namespace weft::cost_test
