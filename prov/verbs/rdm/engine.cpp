// Starting and stopping.

#include "prov/verbs/rdm/engine.hpp"

#include "prov/verbs/offers.hpp"
#include "util/backoff.hpp"

namespace weft::verbs::rdm {
namespace {

Rails open_rails(const Domain& domain, std::list<CompletionChannel>& channels) {
  Rails rails;
  for (const Protection& protection : domain.rails()) {
    rails.push_back(std::make_unique<Rail>(protection, domain.settings(),
                                           channels.emplace_back(protection.device).get()));
  }
  return rails;
}

}  // namespace

Engine::Engine(Domain& domain, const fi_info& info, const Port& port, uint16_t number)
    : own_progress_(domain.lock_kind()),
      directed_((info.caps & FI_DIRECTED_RECV) != 0),
      names_sources_((info.caps & FI_SOURCE) != 0),
      reports_strangers_((info.caps & FI_SOURCE_ERR) != 0),
      backlog_limit_(std::max(info.tx_attr->size, default_queue_size(FI_EP_RDM))),
      most_open_(domain.settings().connections),
      domain_(domain),
      cache_(domain.rails()[0].cache()),
      rails_(open_rails(domain, channels_)),
      connector_(domain.fabric().cm(), domain.settings(), rails_, port, *this, number,
                 domain.serves_rma() || (info.caps & FI_RMA_EVENT) != 0) {
  for (const CompletionChannel& channel : channels_) add_descriptor(channel.fd());
  for (size_t i = 0; i < rails_.size(); ++i) lanes_[i].rail = rails_[i].get();
}

void Engine::share(Progress& progress, Inbox* inbox) noexcept {
  progress_ = &progress;
  if (inbox != nullptr) inbox_ = inbox;
}

void Engine::start(Av& av) {
  progress_->with_lock([&](Held& /*held*/) {
    std::vector<Engine*>& members = inbox_->members;
    if (std::ranges::count(members, this) != 0) return;
    if (!members.empty() && &members.front()->peers_.av() != &av) {
      Log().fail(Status::kInvalid, "endpoints on a shared receive context must have the same AV");
    }
    peers_.start(av, *inbox_);
    inbox_->set_cap(size_t{domain_.settings().unexpected_megabytes} << 20);
    members.push_back(this);
  });
}

void Engine::report_sends_to(Held& /*held*/, const Sinks& sinks) noexcept {
  tx_ = sinks;
  sending_ = true;
  for (auto& known : peers_.all()) update_express(known.second);
}

void Engine::report_receives_to(Held& /*held*/, const Sinks& sinks, uint64_t forced) noexcept {
  rx_ = sinks;
  forced_on_receives_ = forced;
  plain_receives_ = forced == 0 && !names_sources_;
}

// Polls until `settled` holds for every connection, or the time to linger is over.
template <class Predicate>
bool Engine::settle(Predicate settled) {
  return poll_until(Deadline(std::chrono::seconds(domain_.settings().linger)), [&] {
    return progress_->with_lock([&](Held& held) {
      poll(held);
      bool all = true;
      for (auto& known : peers_.all()) all = settled(known.second) && all;
      return all;
    });
  });
}

// Returns whether there was any.
template <class Predicate>
bool Engine::end_connections(Held& held, Predicate doomed) {
  bool any = false;
  for (auto& known : peers_.all()) {
    for (Connection& connection : known.second.connections) {
      if (!doomed(connection)) continue;
      fail(connection, Status::kCanceled);
      any = true;
    }
  }
  tend(held);
  return any;
}

// The application has been told that its injects, and most sends, are done.
void Engine::flush_sends() {
  progress_->with_lock([this](Held& held) {
    tx_ = {};
    sending_ = false;
    for (auto& known : peers_.all()) {
      Peer& peer = known.second;
      peer.express = nullptr;
      for (Context& send : peer.backlog) {
        if ((send.flags & FI_INJECT) != 0 || send.has_begun()) continue;
        peer.backlog.remove(send);
        --peer.backlog_size;
        finish(held, send);
      }
    }
  });
  const bool settled = settle([this](Peer& peer) {
    bool all = peer.backlog.empty();
    for (Connection& connection : peer.connections) {
      if (const Status status = connection.request_receipt(); status != Status::kOk) {
        fail(connection, status);
      }
      all = all && connection.settled();
    }
    return all;
  });
  if (!settled) Log().warn("closing drops sends that a peer has not taken: see FI_WEFT_LINGER");
}

// A shared receive is not this endpoint's to discard, so one that fails is still reported.
void Engine::linger() {
  progress_->with_lock([this](Held& /*held*/) {
    stopping_ = true;
    if (inbox_ == &own_inbox_) rx_ = {};
  });
  flush_sends();
}

void Engine::stop() {
  progress_->with_lock([this](Held& held) {
    while (end_connections(held, [](const Connection& /*any*/) { return true; })) {
    }
    for (auto& known : peers_.all()) fail_backlog(held, known.second, Status::kCanceled);
    inbox_->dismiss(*this);
    for (Engine* member : inbox_->members) member->lift_throttles();
    peers_.clear();
    own_inbox_.discard_receives(held);
  });
}

// Only the end of its connection keeps an operation that is under way off the application's memory.
void Engine::stop_sending() {
  flush_sends();
  progress_->with_lock([this](Held& held) {
    end_connections(held, [](Connection& connection) {
      return !connection.idle() || !connection.peer->backlog.empty();
    });
    for (auto& known : peers_.all()) fail_backlog(held, known.second, Status::kCanceled);
  });
}

void Engine::stop_receiving() {
  progress_->with_lock([this](Held& /*held*/) { rx_ = {}; });
  settle([](Peer& peer) {
    return peer.connections.find(
               [](Connection& connection) { return connection.is_receiving(); }) == nullptr;
  });
  progress_->with_lock([this](Held& held) {
    while (
        end_connections(held, [](Connection& connection) { return connection.is_receiving(); })) {
    }
    own_inbox_.discard_receives(held);
  });
}

}  // namespace weft::verbs::rdm
