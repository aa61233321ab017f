// The life of a link, whichever side began it.

#include "prov/verbs/rdm/connector.hpp"

#include <sys/random.h>

#include "core/log.hpp"
#include "util/backoff.hpp"

namespace weft::verbs::rdm {
namespace {

constexpr std::chrono::seconds kLongestEventDelay{10};

uint64_t new_instance() {
  uint64_t instance = 0;
  if (getrandom(&instance, sizeof instance, 0) < 0) throw_errno(errno, "getrandom");
  return instance | 1;
}

}  // namespace

Connector::Connector(CmService& cm, const Settings& settings, const Rails& rails, const Port& port,
                     ProgressSource& engine, uint16_t context, bool serves_rma)
    : cm_(cm),
      settings_(settings),
      rails_(rails),
      port_(port),
      engine_(engine),
      ours_{.magic = Hello::kMagic,
            .version = kWireVersion,
            .instance = new_instance(),
            .from_context = context,
            .serves_rma = serves_rma},
      ticker_(cm, settings.tick(), [this] { on_tick(); }) {}

Connector::~Connector() {
  const std::lock_guard guard(cm_.mutex());
  for (auto& contact : contacts_) {
    for (Link& link : contact.second.links) link.id.disconnect();
  }
  contacts_.clear();
}

bool Connector::Contact::has_link(std::initializer_list<Link::State> states) const noexcept {
  return std::any_of(links.begin(), links.end(), [&](const Link& link) {
    return std::find(states.begin(), states.end(), link.state) != states.end();
  });
}

Connector::Contact& Connector::contact_at(const PeerName& name) {
  Contact& contact = contacts_[name];
  contact.name = name;
  return contact;
}

Connector::Link& Connector::add_link(Contact& contact) {
  const std::chrono::seconds timeout(settings_.peer_timeout);
  Link& link = contact.links.emplace_back(*this, contact);
  link.deadline = Deadline(timeout);
  cm_.start_timer(link, timeout);
  return link;
}

void Connector::on_link_timer(Link& link) {
  if (link.deadline.passed()) return give_up(link, Status::kTimedOut);
  cm_.start_timer(link, std::chrono::milliseconds(link.deadline.remaining_milliseconds()));
  if (link.state == Link::State::kPaused) dial_or_give_up(link);
}

void Connector::on_tick() noexcept {
  if (!ticks_wanted_.load(std::memory_order_relaxed)) return;
  tick_due_ = true;
  raise_flag();
}

void Connector::post_question() noexcept {
  question_due_ = true;
  raise_flag();
}

void Connector::post(const Notice& notice) {
  mail_.push_back(notice);
  raise_flag();
}

void Connector::raise_flag() noexcept {
  has_mail_ = true;
  engine_.wake();
}

std::optional<Notice> Connector::first_mail() {
  const std::lock_guard guard(cm_.mutex());
  has_mail_ = !mail_.empty();
  return mail_.empty() ? std::nullopt : std::optional(mail_.front());
}

void Connector::drop_first_mail() noexcept {
  const std::lock_guard guard(cm_.mutex());
  mail_.pop_front();
}

void Connector::on_link_event(Link& link, const CmEvent& event) {
  const bool up = event.type == RDMA_CM_EVENT_ESTABLISHED;
  if (link.state == Link::State::kDialing) return on_dialing_event(link, event);
  if (link.state == Link::State::kAccepting) {
    // A peer that has disconnected was connected, and may have sent something.
    if (!up && event.type != RDMA_CM_EVENT_DISCONNECTED) return give_up(link, event.cause());
    if (up) lose_forgotten(link);
    establish(link);
  }
  if (link.state == Link::State::kEstablished && !up) lose(link, event.cause());
}

// The dialing side needs the peer's Hello, and so waits for the event, which is on its way.
void Connector::saw_traffic(const Rail& rail, const ibv_wc& completion) {
  poll_until(Deadline(kLongestEventDelay), [&] {
    const std::lock_guard guard(cm_.mutex());
    Link* link = find_unannounced(rail, completion.qp_num);
    if (link == nullptr) return true;
    if (link->outbound) return completion.status != IBV_WC_SUCCESS;
    if (completion.status == IBV_WC_SUCCESS) lose_forgotten(*link);
    establish(*link);
    return true;
  });
}

Connector::Link* Connector::find_unannounced(const Rail& rail, uint32_t qp_number) noexcept {
  for (auto& contact : contacts_) {
    for (Link& link : contact.second.links) {
      const bool early =
          link.state == Link::State::kAccepting || link.state == Link::State::kDialing;
      if (early && rails_[link.rail_index].get() == &rail && link.qp != nullptr &&
          link.qp->qp_num == qp_number) {
        return &link;
      }
    }
  }
  return nullptr;
}

Hello Connector::hello_for(const Link& link) const noexcept {
  Hello hello = ours_;
  hello.eager_size = rails_[link.rail_index]->eager_size();
  hello.credits = static_cast<uint16_t>(rails_[link.rail_index]->credits());
  hello.port = port_.name().port();
  hello.to_context = link.contact.name.context;
  hello.key_half = static_cast<uint8_t>(link.rail_index);
  hello.alone = !link.contact.has_link({Link::State::kAccepting, Link::State::kEstablished});
  return hello;
}

void Connector::create_qp(Link& link) {
  const Rail& rail = *rails_[link.rail_index];
  const auto depth = static_cast<uint32_t>(Connection::depth_on(rail.device()));
  ibv_qp_init_attr attr{.send_cq = rail.cq(),
                        .recv_cq = rail.cq(),
                        .srq = rail.srq(),
                        .cap = {.max_send_wr = depth, .max_send_sge = Rail::kSendSges}};
  if (rail.srq() == nullptr) {
    link.own_receives = std::make_unique<OwnReceives>(rail, depth);
    attr.send_cq = attr.recv_cq = link.own_receives->cq();
    attr.cap.max_recv_wr = link.own_receives->count();
    attr.cap.max_recv_sge = 1;
  }
  link.thread_domain.emplace(rail.protection().pd.get(), rail.device().api,
                             thread_domains_[link.rail_index]);
  link.qp = link.id.create_qp(rail.device(), link.thread_domain->pd(), attr);
  link.id.limit_retries(2 * settings_.tick());
  if (link.own_receives) link.own_receives->post_all(link.qp);
}

void Connector::establish(Link& link) {
  Contact& contact = link.contact;
  post({Notice::Kind::kEstablished, contact.name, &link});
  link.state = Link::State::kEstablished;
  cm_.cancel_timer(link);
  link.id.shorten_rnr_delay();
  link.prepare(*rails_[link.rail_index], link.qp, link.theirs);
  mail_.back().sent_early = link.send_early(std::exchange(contact.early, {}));
  contact.wanted = false;
}

void Connector::lose(Link& link, Status status) {
  post({Notice::Kind::kLost, link.contact.name, &link, status});
  link.state = Link::State::kLost;
}

// For a link that was never handed over. If the endpoint was counting on the peer's attempt, we
// make our own.
void Connector::give_up(Link& link, Status status) {
  using State = Link::State;
  Contact& contact = link.contact;
  link.state = State::kLost;
  if (contact.wanted && !contact.has_link({State::kDialing, State::kPaused, State::kAccepting})) {
    if (link.outbound) {
      post({Notice::Kind::kUnreachable, contact.name, nullptr, status});
      contact.wanted = false;
      contact.early.clear();
    } else {
      start_dialing(contact);
    }
  }
  erase(link);
}

void Connector::erase(Link& link) noexcept {
  Contact& contact = link.contact;
  contact.links.remove_if([&](const Link& other) { return &other == &link; });
  if (contact.links.empty()) contacts_.erase(PeerName(contact.name));
}

void Connector::disconnect(Connection& connection) {
  Link& link = static_cast<Link&>(connection);
  const std::lock_guard guard(cm_.mutex());
  link.state = Link::State::kLost;
  link.id.disconnect();
  std::erase_if(mail_, [&](const Notice& notice) { return notice.connection == &connection; });
}

void Connector::destroy_qp(Connection& connection) {
  const std::lock_guard guard(cm_.mutex());
  static_cast<Link&>(connection).id = {};
}

void Connector::destroy(Connection& connection) {
  const std::lock_guard guard(cm_.mutex());
  erase(static_cast<Link&>(connection));
}

}  // namespace weft::verbs::rdm
