#pragma once

#include <map>

#include "prov/verbs/channel/contact.hpp"
#include "prov/verbs/channel/key_queries.hpp"

namespace weft::verbs::channel {

// Makes and accepts the side links of a channel's main links, under the CmService's mutex. Each end
// dials its own, so requests never cross. One that fails is simply gone, until it is wanted again.
class SideLinks {
 public:
  SideLinks(CmContext& context, KeyQueries& queries) noexcept
      : context_(context), queries_(queries) {}

  // Dials over pairs of ports that neither the main link nor one of our side links has a part in.
  void widen(Connection& main);
  void on_request(Connection& main, CmId id, const Route& route, const Hello& theirs);

  // For a main link that is lost or closing.
  void end_all_of(const Connection& main);
  void lose_all_on(uint8_t port, Status status);
  // As those of the Connector.
  bool will_announce(const ibv_wc& completion, const Rail& rail);
  void erase(CmLink& link) noexcept;
  void clear() noexcept;

 private:
  struct Link final : CmLink {
    Link(SideLinks& of, Connection& beside) noexcept;
    ~Link() { owner.context_.cm.cancel_timer(*this); }
    void on_event(const CmEvent& event) override { owner.on_event(*this, event); }
    void on_timer() override { owner.on_timer(*this); }
    Status expose(Context& send, rdm::Exposure& exposure) noexcept override;

    SideLinks& owner;
    Connection* main;  // to be used only until the side link is lost
    Rail& main_rail;
    rdm::AssociationId association_id;
    uint32_t name = 0;
    Deadline deadline;
  };
  using Links = std::multimap<const Connection*, Link>;

  Link& add(Connection& main, const Route& route, std::chrono::seconds patience);
  void dial(Connection& main, const Route& route);
  void on_event(Link& link, const CmEvent& event);
  void on_dialing_event(Link& link, const CmEvent& event);
  void on_timer(Link& link);
  void announce(Link& link);
  void end(Link& link, Status status);
  Hello hello_for(const Link& link) const noexcept;
  std::vector<Link*> of(const Connection& main);

  CmContext& context_;
  KeyQueries& queries_;
  Links links_;
};

}  // namespace weft::verbs::channel
