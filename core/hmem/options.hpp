#pragma once

#include "core/hmem/memory.hpp"
#include "util/status.hpp"

namespace weft::hmem {

// Whether FI_HMEM_DISABLE_P2P keeps every NIC off device memory.
bool is_p2p_disabled() noexcept;

// An endpoint's FI_OPT_FI_HMEM_P2P and FI_OPT_CUDA_API_PERMITTED.
class Options {
 public:
  // `memory` is null if the domain lacks FI_HMEM, and then has neither option.
  explicit Options(const Memory* memory) noexcept : memory_(memory) {}

  Means means() const noexcept;
  bool has(int level, int name) const noexcept;
  Status get(int name, void* value, size_t* size) const;
  Status set(int name, const void* value, size_t size);

 private:
  Status check() const;

  const Memory* memory_;
  int p2p_ = 0;  // FI_HMEM_P2P_ENABLED
  bool permits_cuda_ = true;
};

}  // namespace weft::hmem
