#pragma once

#include <rdma/fi_atomic.h>

#include <cstddef>
#include <cstdint>

// The arithmetic of fi_atomic(3).
namespace weft {

enum class AtomicForm : uint8_t { kPlain, kFetch, kCompare };

// Returns zero for an unknown type.
size_t size_of(fi_datatype datatype) noexcept;
bool is_valid_atomic(AtomicForm form, fi_datatype datatype, fi_op op) noexcept;
// Whether this API version defines the datatype and the operation. In headers before 2.0, the
// numbers of the later additions are end markers, such as FI_DATATYPE_LAST.
bool is_known_atomic(uint32_t api_version, fi_datatype datatype, fi_op op) noexcept;

inline constexpr size_t kMaxAtomicSize = 65536;

// How many elements one atomic may have if the target's CPU does it, or zero.
inline size_t served_atomic_limit(uint32_t api_version, AtomicForm form, fi_datatype datatype,
                                  fi_op op) noexcept {
  const bool valid =
      is_known_atomic(api_version, datatype, op) && is_valid_atomic(form, datatype, op);
  return valid ? kMaxAtomicSize / size_of(datatype) : 0;
}

struct AtomicBuffers {
  std::byte* target;
  const std::byte* operand;  // null for FI_ATOMIC_READ
  const std::byte* compare;  // null unless the operation compares
  std::byte* result;         // may be null
  size_t size;
};

// Changes each element atomically. An aligned element of up to 8 bytes uses the CPU's atomic
// instructions, so it is atomic against other processes too. Any other element is changed under a
// lock of this process. The datatype and the operation must be a valid pair. No buffer needs
// alignment.
void apply_atomic(fi_datatype datatype, fi_op op, const AtomicBuffers& buffers) noexcept;
// The same arithmetic for a target that nobody else is changing, which is much faster.
void apply_reduction(fi_datatype datatype, fi_op op, std::byte* target, const std::byte* operand,
                     size_t size) noexcept;

}  // namespace weft
