#include "prov/verbs/channel/key_queries.hpp"

#include "core/log.hpp"
#include "prov/verbs/route_lookup.hpp"

namespace weft::verbs::channel {

void KeyQueries::equip(CmLink& link, const Hello& association) {
  if (!link.theirs.has(Hello::kAway) || link.theirs.has(Hello::kServesRma)) return;
  link.peer_keys = std::make_shared<PeerKeys>([this, &link, association](uint64_t key) {
    const std::lock_guard guard(context_.cm.mutex());
    Query& query = queries_.emplace_back(*this, association, link.peer_keys);
    query.hello.purpose = Hello::Purpose::kKey;
    query.hello.key = key;
    query.route = link.route;
    if (const Status status = attempt([&] { dial(query); }); status != Status::kOk) {
      erase(query);
      throw Error{status};
    }
  });
}

void KeyQueries::dial(Query& query) {
  constexpr std::chrono::seconds kFirstWait{2};
  if (query.keys.expired()) return erase(query);
  context_.drop_qp(query);
  context_.cm.start_timer(query, Deadline(kFirstWait * (1 << std::min(query.attempts++, 4U))));
  if (attempt([&] { context_.resolve(query); }) != Status::kOk) pause(query);
}

void KeyQueries::pause(Query& query) {
  context_.drop_qp(query);
  context_.cm.start_timer(query, Deadline(pause_after(std::min(query.attempts, 5U))));
}

void KeyQueries::erase(Query& query) noexcept {
  context_.drop_qp(query);
  queries_.remove_if([&](const Query& other) { return &other == &query; });
}

// iWARP sends no request without a queue pair. Nothing is ever posted to this one.
void KeyQueries::on_event(Query& query, const CmEvent& event) {
  query.awaits_iwarp_reply = false;
  if (event.type == RDMA_CM_EVENT_REJECTED) return on_rejected(query, event);
  const auto ask = [&] {
    const Rail& rail = *context_.rails.find(query.route.port);
    ibv_cq* cq = rail.cq() != nullptr ? rail.cq() : rail.chain()->first().get();
    query.id.offer_scratch(rail.protection().scratch());
    query.id.create_qp(rail.device(), rail.protection().pd.get(),
                       {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}});
    context_.connect(query, query.hello);
  };
  Status status = Status::kHostUnreachable;
  if (event.type == RDMA_CM_EVENT_ADDR_RESOLVED)
    status = attempt([&] { query.id.resolve_route(); });
  if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED) status = attempt(ask);
  if (status != Status::kOk) pause(query);
}

void KeyQueries::on_rejected(Query& query, const CmEvent& event) {
  using enum Hello::Answer;
  constexpr uint32_t kMostRefusals = 5;
  const Hello answer = CmId::is_echo(event) ? Hello{} : Hello::parse(event.data).value_or(Hello{});
  const bool is_final = answer.answer == kKey || answer.answer == kUnknownKey ||
                        (answer.answer == kUnable && ++query.refusals == kMostRefusals);
  if (!is_final) return pause(query);
  const Status refusal = answer.answer == kUnable ? Status::kNoMemory : Status::kNoAccess;
  if (const std::shared_ptr<PeerKeys> keys = query.keys.lock()) {
    keys->answer(query.hello.key, answer.answer == kKey ? Status::kOk : refusal,
                 static_cast<uint32_t>(answer.key));
  }
  context_.mail.wake();
  erase(query);
}

void KeyQueries::on_request(CmId& request, uint8_t port, const Hello& theirs) {
  RegionKeys* regions = context_.domain.region_keys();
  using enum Hello::Answer;
  Status status = Status::kNoAccess;
  uint32_t key = 0;
  const Status thrown = attempt([&] {
    if (regions != nullptr)
      status = regions->key_on(context_.domain.protection(port), theirs.key, key);
  });
  if (thrown != Status::kOk) return context_.refuse(request, kUnable);
  if (status == Status::kAgain) return context_.refuse(request, kRetry);
  context_.refuse(request, status == Status::kOk ? kKey : kUnknownKey, key);
}

}  // namespace weft::verbs::channel
