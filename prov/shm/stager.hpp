#pragma once

#include "prov/shm/key_table.hpp"
#include "util/ring.hpp"

// RMA where the kernel refuses direct copies. The initiator puts its pieces in its Stage, and the
// target's process carries them out in order: when it polls, or else on its service thread.
//
// The target gives no verdict. It carries out all that is staged before a key dies for good, so a
// piece succeeds if its key was still alive after it had been posted.

namespace weft::shm {

class Stager {
 public:
  Stager(Stage& stage, Lane& own, const Lane& target) : stage_(stage), own_(own), target_(target) {}

  bool idle() const noexcept { return pieces_.empty(); }

  // Posts as much of the rest of an operation as there is room for, and returns how many bytes.
  size_t post(Context& operation, bool writes) noexcept;
  // For an operation that has failed: nothing more is copied into its buffers.
  void disown(const Context& operation) noexcept;
  uint32_t posted() const noexcept { return posted_; }

  // Takes back the pieces that have been carried out, and returns whether there were any.
  bool collect() noexcept;
  // Whether that many have been.
  bool has_collected(uint32_t count) const noexcept { return posted_ - count >= pieces_.size(); }

 private:
  struct Posted {
    const Context* read;  // null for a write
    size_t from;          // in the operation
    uint32_t offset;      // in the stage
    uint32_t size;
  };

  std::optional<uint32_t> find_room(uint32_t size) noexcept;

  Stage& stage_;
  Lane& own_;
  const Lane& target_;
  uint32_t posted_ = 0;
  uint32_t next_offset_ = 0;
  Ring<Posted> pieces_{Stage::kPieces};
};

// The target's side, under the table's mutex. It carries out the pieces between the two counts.
void serve_stage(Stage& stage, const KeyTable& keys, uint32_t served, uint32_t posted) noexcept;

}  // namespace weft::shm
