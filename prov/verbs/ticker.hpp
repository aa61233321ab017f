#pragma once

#include <functional>

#include "prov/verbs/cm_service.hpp"

namespace weft::verbs {

// Calls `tick` at an interval, on the connection thread and under its mutex. Making and destroying
// one take that mutex.
class Ticker final : private CmHandler {
 public:
  Ticker(CmService& cm, std::chrono::milliseconds interval, std::function<void()> tick)
      : cm_(cm), interval_(interval), tick_(std::move(tick)) {
    const std::lock_guard guard(cm_.mutex());
    cm_.start_timer(*this, Deadline(interval_));
  }
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker() {
    const std::lock_guard guard(cm_.mutex());
    cm_.cancel_timer(*this);
  }

 private:
  void on_event(const CmEvent& /*none*/) override {}
  void on_timer() override {
    cm_.start_timer(*this, Deadline(interval_));
    tick_();
  }

  CmService& cm_;
  std::chrono::milliseconds interval_;
  std::function<void()> tick_;
};

}  // namespace weft::verbs
