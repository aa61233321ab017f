#pragma once

#include <array>

#include "prov/verbs/memory/range.hpp"
#include "util/deadline.hpp"

namespace weft::verbs {

// Which memory is private and anonymous, the only kind that cannot be replaced without an event.
// Asking the kernel is slow, so answers are remembered for a moment.
class Mappings {
 public:
  // The whole run of such mappings that holds the range, or an empty one if none does. Watching
  // less would split a mapping, or keep two from merging, and the application's mremap could then
  // fail.
  Range run_around(const Range& range);
  // The range has been unmapped or moved.
  void forget(const Range& range) noexcept;

 private:
  struct Answer {
    Range extent;
    bool watchable = false;
    Deadline expiry;
  };

  static Answer ask_kernel(const Range& range);

  std::array<Answer, 16> answers_;
  size_t next_ = 0;
};

}  // namespace weft::verbs
