// The connecting side of the handshake.

#include "core/log.hpp"
#include "prov/verbs/rdm/connector.hpp"

namespace weft::verbs::rdm {
namespace {

// After a crossed request, the peer's own normally arrives long before we would try again.
constexpr std::chrono::milliseconds kPause{50};

}  // namespace

Status Connector::connect(const PeerName& peer) {
  using State = Link::State;
  if (rails_[0]->device().host_only && !peer.address.is_local()) {
    const bool warned = std::exchange(warned_of_remote_peer_, true);
    return warned ? Status::kHostUnreachable : refuse_remote_peer(peer.address);
  }
  const std::lock_guard guard(cm_.mutex());
  Contact& contact = contact_at(peer);
  const auto announces = [&](const Notice& notice) {
    return notice.kind == Notice::Kind::kEstablished && notice.peer == peer;
  };
  if (std::any_of(mail_.begin(), mail_.end(), announces)) return Status::kOk;
  contact.wanted = true;
  if (!contact.has_link({State::kDialing, State::kPaused, State::kAccepting})) {
    start_dialing(contact);
  }
  return Status::kOk;
}

void Connector::send_early(const PeerName& peer, std::vector<std::byte> packet) {
  const std::lock_guard guard(cm_.mutex());
  const auto found = contacts_.find(peer);
  if (found != contacts_.end() && found->second.wanted) {
    found->second.early.push_back(std::move(packet));
  }
}

// An address does not prove the same host and user, so soft0, the last rail, is only tried first.
void Connector::start_dialing(Contact& contact) {
  Link& link = add_link(contact);
  link.outbound = true;
  link.rail_index = contact.name.address.is_local() ? port_.rails() - 1 : 0;
  dial_or_give_up(link);
}

void Connector::dial_or_give_up(Link& link) {
  link.state = Link::State::kDialing;
  link.drop_qp();
  const Status status = attempt([&] {
    link.id = CmId(cm_, rails_[link.rail_index]->device().api, link, port_.dscp());
    link.id.resolve_address(port_.name().with_port(0), link.contact.name.address);
  });
  if (status != Status::kOk) give_up(link, status);
}

void Connector::on_dialing_event(Link& link, const CmEvent& event) {
  Status status = Status::kOk;
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED: status = attempt([&] { link.id.resolve_route(); }); break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      status = attempt([&] {
        create_qp(link);
        link.id.connect(rails_[link.rail_index]->device(), bytes_of(hello_for(link)));
      });
      break;
    case RDMA_CM_EVENT_ESTABLISHED: return on_accepted(link, event);
    case RDMA_CM_EVENT_REJECTED: return on_rejected(link, event);
    default: status = event.cause();
  }
  if (status != Status::kOk) give_up(link, status);
}

void Connector::on_accepted(Link& link, const CmEvent& event) {
  link.theirs = Hello::parse(event.data).value_or(Hello{});
  if (!link.theirs.usable()) {
    warn_of_mismatch("cannot use", link.contact.name.text(), link.theirs);
    return give_up(link, Status::kProtocol);
  }
  const Status status = SendQueue::speak_first(rails_[link.rail_index]->device(), link.qp);
  status == Status::kOk ? establish(link) : give_up(link, status);
}

void Connector::on_rejected(Link& link, const CmEvent& event) {
  const std::optional<Hello> theirs = Hello::parse(event.data);
  if (!theirs && link.rail_index != 0) {
    --link.rail_index;
    return dial_or_give_up(link);
  }
  if (theirs && theirs->answer == Hello::Answer::kOtherVersion) {
    warn_of_mismatch("turned away by", link.contact.name.text(), *theirs);
    return give_up(link, Status::kProtocol);
  }
  if (theirs && theirs->answer == Hello::Answer::kNoSuchContext)
    return give_up(link, Status::kAddressNotAvailable);
  if (!theirs || theirs->answer != Hello::Answer::kCrossed) return give_up(link, event.cause());
  link.drop_qp();
  link.state = Link::State::kPaused;
  cm_.start_timer(link, kPause);
}

}  // namespace weft::verbs::rdm
