#include "prov/rdm/exit_hook.hpp"

#include "core/log.hpp"
#include "util/per_process.hpp"

namespace weft::rdm {
namespace {

// It keeps a process that has never had a hook from making a registry as it exits.
constinit std::atomic<bool> any_hook_made{false};

[[gnu::destructor]] void on_exit() noexcept {
  if (any_hook_made) ExitHook::run_all();
}

}  // namespace

struct ExitHook::Registry {
  std::mutex mutex;
  List<ExitHook> hooks;
};

ExitHook::ExitHook(std::function<void()> run)
    : run_(std::move(run)), registry_(per_process<Registry>()) {
  const std::lock_guard guard(registry_->mutex);
  registry_->hooks.push_back(*this);
  any_hook_made = true;
}

ExitHook::~ExitHook() {
  const std::lock_guard guard(registry_->mutex);
  registry_->hooks.remove(*this);
}

void ExitHook::run_all() noexcept {
  static_cast<void>(attempt([] {
    const std::shared_ptr<Registry> registry = per_process<Registry>();
    const std::lock_guard guard(registry->mutex);
    for (const ExitHook& hook : registry->hooks) static_cast<void>(attempt(hook.run_));
  }));
}

}  // namespace weft::rdm
