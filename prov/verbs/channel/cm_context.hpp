#pragma once

#include "prov/verbs/channel/abandoned_dials.hpp"
#include "prov/verbs/channel/listeners.hpp"
#include "prov/verbs/channel/mailbox.hpp"
#include "prov/verbs/channel/rails.hpp"

namespace weft::verbs::channel {

// What a channel's main links, side links and queries for keys are all made with. It is under the
// CmService's mutex.
class CmContext {
 public:
  // `context` is the channel's number at its endpoint. Mail wakes `engine`.
  CmContext(Domain& of, Rails& all_rails, const Listeners& at, ProgressSource& engine,
            uint16_t context, bool serves_rma);

  uint64_t instance() const noexcept { return ours_.instance; }
  rdm::PeerName name() const noexcept { return {listeners.name(), ours_.from_context}; }
  bool has_several_ports() const noexcept { return !listeners.introduction().empty(); }
  const Device& device_on(size_t port) const noexcept {
    return *domain.ports()[port].interface.device;
  }
  // Whether the endpoint listens there, and the port is up now.
  bool is_usable(size_t port) const noexcept;

  // With all that does not depend on what the link is for. Its rail must be open.
  Hello hello_for(const CmLink& link, const rdm::PeerName& peer) const noexcept;
  void refuse(CmId& request, Hello::Answer why, uint64_t key = 0) const noexcept;

  // The steps of dialing. Each of the first two leads to an event.
  void resolve(CmLink& link);
  void connect(CmLink& link, const Hello& hello);
  // Opens the link's rail. A completion names its queue pair only by number, and a device may give
  // out a number again at once. So this returns false if the new queue pair could be taken for the
  // one that is retiring.
  bool create_qp(CmLink& link);
  void drop_qp(CmLink& link) noexcept;

  // Readies a link for the channel. The caller has posted its notice.
  void establish(CmLink& link) noexcept;
  // From now on nothing of the peer's may get through it, as the peer may be about to repeat that.
  void lose(CmLink& link, Status status);

  Domain& domain;
  const Settings& settings;
  CmService& cm;
  Rails& rails;
  const Listeners& listeners;
  Mailbox mail;
  AbandonedDials abandoned;
  // A link whose queue pair is destroyed, while its completions may still be in the CQ.
  const CmLink* retiring = nullptr;
  uint32_t dials = 0;  // for main links

 private:
  Hello ours_;
  uint32_t thread_domains_ = 0;  // how many are in use
};

}  // namespace weft::verbs::channel
