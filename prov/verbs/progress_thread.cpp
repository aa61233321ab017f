#include "prov/verbs/progress_thread.hpp"

#include "prov/verbs/rdm/engine.hpp"
#include "util/thread.hpp"

namespace weft::verbs {
namespace {

constexpr int kLookAgainMilliseconds = 1;

}  // namespace

ProgressThread::ProgressThread(Driven& domain_engine, Roster& roster)
    : domain_engine_(domain_engine),
      roster_(roster),
      thread_(start_service_thread("weft-progress", [this] { run(); })) {}

ProgressThread::~ProgressThread() {
  stopping_ = true;
  wake();
  thread_.join();
}

void ProgressThread::run() {
  while (wake_.clear(), !stopping_) {
    const Status status = attempt([this] {
      sources_.assign(1, {.fd = wake_.fd(), .events = POLLIN});
      timeout_ = -1;
      take_turn(domain_engine_);
      roster_.for_each([this](Driven& engine) { take_turn(engine); });
    });
    poll(sources_.data(), sources_.size(),
         status == Status::kOk ? timeout_ : kLookAgainMilliseconds);
  }
}

void ProgressThread::take_turn(Driven& engine) {
  if (engine.take_activity()) {
    timeout_ = kLookAgainMilliseconds;
    return;
  }
  engine.arm();
  for (const int descriptor : engine.descriptors()) sources_.push_back({descriptor, POLLIN});
}

}  // namespace weft::verbs
