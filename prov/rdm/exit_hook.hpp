#pragma once

#include <functional>
#include <memory>

#include "util/list.hpp"

namespace weft::rdm {

// While it exists, a process that exits runs its function. That is after the application's own exit
// handlers, which may still use and close endpoints, and before libfabric and rdma-core shut down.
// A forked child does not run its parent's.
class ExitHook : public ListHook<> {
 public:
  explicit ExitHook(std::function<void()> run);
  ~ExitHook();

  static void run_all() noexcept;

 private:
  struct Registry;

  std::function<void()> run_;
  std::shared_ptr<Registry> registry_;
};

}  // namespace weft::rdm
