#include "prov/verbs/channel/cm_context.hpp"

namespace weft::verbs::channel {

CmContext::CmContext(Domain& of, Rails& all_rails, const Listeners& at, ProgressSource& engine,
                     uint16_t context, bool serves_rma)
    : domain(of),
      settings(of.settings()),
      cm(of.fabric().cm()),
      rails(all_rails),
      listeners(at),
      mail(engine),
      ours_{.magic = Hello::kMagic,
            .version = rdm::kWireVersion,
            .instance = Hello::random_name(),
            .from_context = static_cast<uint8_t>(context)} {
  ours_.set(Hello::kServesRma, serves_rma);
}

bool CmContext::is_usable(size_t port) const noexcept {
  return listeners.address_on(port).port() != 0 && rails.can_open(port) &&
         device_on(port).condition() == IBV_EVENT_PORT_ACTIVE;
}

Hello CmContext::hello_for(const CmLink& link, const rdm::PeerName& peer) const noexcept {
  const Rail& rail = *rails.find(link.route.port);
  Hello hello = ours_;
  hello.eager_size = rail.eager_size();
  hello.credits = static_cast<uint16_t>(rail.credits());
  hello.port = listeners.address_on(link.route.port).port();
  hello.to_context = static_cast<uint8_t>(peer.context);
  hello.gigabits = rail.device().gigabits();
  hello.dials = dials;
  hello.set(Hello::kAway, link.route.port != 0);
  hello.set(Hello::kHasPorts, has_several_ports());
  return hello;
}

void CmContext::refuse(CmId& request, Hello::Answer why, uint64_t key) const noexcept {
  Hello refusal = Hello::refusal(why);
  refusal.instance = ours_.instance;
  refusal.key = key;
  request.reject(bytes_of(refusal));
}

void CmContext::resolve(CmLink& link) {
  link.id = CmId(cm, device_on(link.route.port).api, link, listeners.dscp());
  link.id.resolve_address(listeners.address_on(link.route.port).with_port(0), link.route.to);
}

void CmContext::connect(CmLink& link, const Hello& hello) {
  const Device& device = device_on(link.route.port);
  link.id.connect(cm, device, bytes_of(hello));
  link.awaits_iwarp_reply = device.iwarp;
}

// A silent route is given up soon, as there may be another. A dialer cannot know that yet.
bool CmContext::create_qp(CmLink& link) {
  constexpr std::chrono::milliseconds kBeforeFailover{2000};
  const auto patience = std::min(settings.tick(), kBeforeFailover);
  Rail& rail = rails.open(link.route.port);
  link.id.offer_scratch(rail.protection().scratch());
  ibv_pd* pd = rail.protection().pd.get();
  if (link.handover) {
    link.qp = link.id.create_qp(rail.device(), pd, link.handover->queue_attributes());
    link.id.limit_retries(patience);
    return true;
  }
  const auto depth = rail.sizes().send_depth;
  ibv_qp_init_attr attr{.send_cq = rail.cq(),
                        .recv_cq = rail.cq(),
                        .srq = rail.srq(),
                        .cap = {.max_send_wr = depth, .max_send_sge = 1}};
  if (rail.srq() == nullptr) {
    link.own_receives = std::make_unique<OwnReceives>(rail, depth);
    attr.send_cq = attr.recv_cq = link.own_receives->cq();
    attr.cap.max_recv_wr = link.own_receives->count();
    attr.cap.max_recv_sge = 1;
  }
  if (!rail.device().iwarp) {
    auto own = std::make_unique<ThreadDomain>(pd, rail.device().api, thread_domains_);
    if (std::exchange(pd, own->pd()) != own->pd()) link.thread_domain = std::move(own);
  }
  link.qp = rail.protection().cache().making_room(
      [&] { return link.id.create_qp(rail.device(), pd, attr); });
  if (retiring != nullptr && retiring->route.port == link.route.port &&
      retiring->number() == link.qp->qp_num) {
    return false;
  }
  link.id.limit_retries(patience);
  if (link.own_receives) link.own_receives->post_all(link.qp);
  return true;
}

void CmContext::drop_qp(CmLink& link) noexcept {
  abandoned.take_from(link);
  link.drop_qp();
}

void CmContext::establish(CmLink& link) noexcept {
  link.state = CmLink::State::kEstablished;
  cm.cancel_timer(link);
  link.id.shorten_rnr_delay();
  link.prepare(*rails.find(link.route.port), link.qp, link.id.scratch(), link.theirs);
}

void CmContext::lose(CmLink& link, Status status) {
  mail.post({.kind = rdm::Event::Kind::kBroken, .status = status, .link = &link});
  link.state = CmLink::State::kLost;
  link.mark_breaking();
  link.id.disconnect();
}

}  // namespace weft::verbs::channel
