#pragma once

#include <mutex>

namespace weft::test {

// The process's one State, with its `mutex` held. It is never destroyed, as calls may come at exit.
template <class State>
class Locked {
 public:
  State* operator->() const { return &state(); }

 private:
  static State& state() {
    static State& all = *new State;
    return all;
  }

  std::lock_guard<std::recursive_mutex> guard_{state().mutex};
};

}  // namespace weft::test
