#pragma once

#include "softverbs/memory.hpp"

namespace weft::softverbs {

// A type 2 memory window: while bound, a key to a part of a region, for one queue pair's peer.
// Its binding is under the device's window lock, since the data path changes it.
class Mw : public ibv_mw {
 public:
  Mw(Pd& domain, ibv_mw_type kind);
  ~Mw();

  // These return false, and change nothing, if the request breaks a rule.
  static bool bind(const ibv_qp& qp, const ibv_send_wr& wr) noexcept;
  // It returns once no peer is copying through the key.
  static bool invalidate(const ibv_qp& qp, uint32_t key) noexcept;

 private:
  bool may_bind(const ibv_qp& qp, uint32_t key, const ibv_mw_bind_info& range) const noexcept;

  Use<Pd> pd_use_;
  Device& device_;
  uint32_t key_ = 0;  // `rkey` is the application's to update
  Use<Mr> region_;    // null unless bound
};

}  // namespace weft::softverbs
