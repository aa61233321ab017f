#pragma once

#include <list>

#include "prov/verbs/channel/cm_context.hpp"

namespace weft::verbs::channel {

// Asks peers which keys their regions have on their other ports, and answers them. A query is a
// request for a connection, and the answer is in its rejection, so the two connection threads need
// neither application. It is under the CmService's mutex.
class KeyQueries {
 public:
  explicit KeyQueries(CmContext& context) noexcept : context_(context) {}

  // Gives PeerKeys to a link that needs them, before it is established. `association` is a Hello
  // that names the link's association to the peer.
  void equip(CmLink& link, const Hello& association);
  void on_request(CmId& request, uint8_t port, const Hello& theirs);
  void clear() noexcept { queries_.clear(); }

 private:
  // It is tried until it has an answer, or its link has closed.
  struct Query final : CmLink {
    Query(KeyQueries& of, const Hello& question, std::weak_ptr<PeerKeys> asker) noexcept
        : owner(of), hello(question), keys(std::move(asker)) {}
    ~Query() { owner.context_.cm.cancel_timer(*this); }
    void on_event(const CmEvent& event) override { owner.on_event(*this, event); }
    void on_timer() override { owner.dial(*this); }

    KeyQueries& owner;
    Hello hello;
    std::weak_ptr<PeerKeys> keys;
    uint32_t attempts = 0;
    uint32_t refusals = 0;
  };

  void dial(Query& query);
  void on_event(Query& query, const CmEvent& event);
  void on_rejected(Query& query, const CmEvent& event);
  void pause(Query& query);
  void erase(Query& query) noexcept;

  CmContext& context_;
  std::list<Query> queries_;
};

}  // namespace weft::verbs::channel
