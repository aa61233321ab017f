// Starting and stopping.

#include "prov/verbs/rdm/engine.hpp"

#include "prov/verbs/offers.hpp"
#include "util/backoff.hpp"

namespace weft::verbs::rdm {
namespace {

Rails open_rails(const Domain& domain) {
  Rails rails;
  for (const Protection& protection : domain.rails()) {
    rails.push_back(std::make_unique<Rail>(protection, domain.settings()));
  }
  return rails;
}

bool settle(Peer& peer) noexcept {
  bool settled = peer.backlog.empty();
  for (Connection& connection : peer.connections) settled = connection.settle() && settled;
  return settled;
}

}  // namespace

Engine::Engine(Domain& domain, const fi_info& info)
    : progress_(domain.lock_kind()),
      directed_((info.caps & FI_DIRECTED_RECV) != 0),
      backlog_limit_(std::max(info.tx_attr->size, default_queue_size(FI_EP_RDM))),
      linger_(domain.settings().linger),
      rails_(open_rails(domain)),
      connector_(domain.fabric().cm(), rails_, domain.interface().address) {
  for (size_t i = 0; i < rails_.size(); ++i) lanes_[i].rail = rails_[i].get();
  connector_.bind(weft::source_of(info).value_or(domain.interface().address));
}

void Engine::start(Av& av, Completions* tx, Completions* rx) {
  peers_.use_av(av);
  tx_ = tx;
  rx_ = rx;
  connector_.listen();
}

// The application has been told that its injects, and most sends, are done.
void Engine::stop() {
  progress_.with_lock([this](Held& held) {
    stopping_ = true;
    tx_ = rx_ = nullptr;
    for (auto& known : peers_.all()) {
      Peer& peer = known.second;
      for (Context& send : peer.backlog) {
        if ((send.flags & FI_INJECT) != 0) continue;
        peer.backlog.remove(send);
        --peer.backlog_size;
        finish(held, send);
      }
    }
  });
  const bool settled = poll_until(Deadline(linger_), [this] {
    return progress_.with_lock([this](Held& held) {
      poll(held);
      bool all = true;
      for (auto& known : peers_.all()) all = settle(known.second) && all;
      return all;
    });
  });
  if (!settled) Log().warn("closing drops sends that a peer has not taken: see FI_WEFT_LINGER");
}

}  // namespace weft::verbs::rdm
