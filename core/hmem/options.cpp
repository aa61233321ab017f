#include "core/hmem/options.hpp"

#include "core/options.hpp"

namespace weft::hmem {

// It is one of libfabric's own variables.
bool is_p2p_disabled() noexcept {
  int disabled = 0;
  return fi_param_get_bool(nullptr, "hmem_disable_p2p", &disabled) == 0 && disabled != 0;
}

Means Options::means() const noexcept {
  if (p2p_ == FI_HMEM_P2P_REQUIRED || !permits_cuda_) return Means::kNic;
  return p2p_ == FI_HMEM_P2P_DISABLED ? Means::kRuntime : Means::kAny;
}

bool Options::has(int level, int name) const noexcept {
  return memory_ != nullptr && level == FI_OPT_ENDPOINT &&
         (name == FI_OPT_FI_HMEM_P2P || name == kOptCudaApiPermitted);
}

Status Options::get(int name, void* value, size_t* size) const {
  return name == FI_OPT_FI_HMEM_P2P ? put_option<int>(p2p_, value, size)
                                    : put_option<bool>(permits_cuda_, value, size);
}

Status Options::set(int name, const void* value, size_t size) {
  Options wanted = *this;
  if (name == FI_OPT_FI_HMEM_P2P) {
    wanted.p2p_ = take_option<int>(value, size);
  } else {
    wanted.permits_cuda_ = take_option<bool>(value, size);
    if (cuda_runtime() == nullptr)
      return Log().refuse(Status::kInvalid, "libcuda.so.1 cannot be loaded");
  }
  const Status status = wanted.check();
  if (status == Status::kOk) *this = wanted;
  return status;
}

Status Options::check() const {
  if (p2p_ < FI_HMEM_P2P_ENABLED || p2p_ > FI_HMEM_P2P_DISABLED)
    return Log().refuse(Status::kInvalid, "%d is no value of FI_OPT_FI_HMEM_P2P", p2p_);
  if (means() == Means::kNic && (!memory_->has_direct_path() || p2p_ == FI_HMEM_P2P_DISABLED)) {
    return Log().refuse(Status::kNotSupported, "device memory would be left to the NIC, which %s",
                        memory_->has_direct_path() ? "FI_HMEM_P2P_DISABLED keeps off it"
                                                   : "cannot reach it: see weft doctor");
  }
  if (!permits_cuda_ && !memory_->needs_descriptors()) {
    return Log().refuse(Status::kNotSupported,
                        "without FI_MR_HMEM, only CUDA can tell which buffers are its own");
  }
  return Status::kOk;
}

}  // namespace weft::hmem
