#pragma once

#include <map>
#include <set>

#include "prov/rdm/collective/group.hpp"
#include "prov/rdm/collective/listener.hpp"

namespace weft::rdm::collective {

// The collectives of an endpoint that has FI_COLLECTIVE: its groups, and their messages.
class Collectives final : public Listener {
 public:
  // It listens to the engine until discard().
  Collectives(Engine& engine, uint32_t api_version, size_t unexpected_megabytes) noexcept;
  Collectives(const Collectives&) = delete;

  // Handles fi_join_collective. The handle counts as a user of `endpoint`.
  fid_mc* join(Held& held, Users& endpoint, const Address& own_name, Eq& eq,
               const fi_collective_addr& request, void* context);
  Status start(Held& held, const CollectiveCall& call);
  // For after the engine's associations have ended.
  void discard(Held& held) noexcept;

  void on_message(Association& from, const Header& header, Bytes payload) override;
  void on_transfer_ended(Held& held, Context& transfer) noexcept override;
  void on_link_closed(const Association& association) noexcept override;
  void on_association_ended(Association& association) noexcept override;
  void advance(Held& held) noexcept override;
  void watch_members(Held& held) noexcept override;
  void stop() noexcept override { stopped_ = true; }

 private:
  class Handle;

  void leave(fi_addr_t address);
  void erase_closed_groups() noexcept;
  void drop_orphans() noexcept;
  void run(Held& held, Group& group) noexcept;
  bool follows_a_like_join(Group& group) noexcept;

  Engine& engine_;
  uint32_t api_version_;
  bool stopped_ = false;
  bool advancing_ = false;
  bool watch_due_ = false;
  bool has_orphans_ = false;
  Arrivals arrivals_;
  std::set<uint64_t> closed_tags_;     // of recent groups, for which others may still send
  std::map<fi_addr_t, Group> groups_;  // a closed one stays until its operations have ended
  List<Group> busy_;                   // those with operations; joins are in their order
};

}  // namespace weft::rdm::collective
