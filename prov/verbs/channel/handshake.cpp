// The two sides of making a connection. Each sends the other a Hello, as rdma_cm's private data.

#include "core/log.hpp"
#include "prov/verbs/channel/connector.hpp"

namespace weft::verbs::channel {
namespace {

// After requests have crossed, the peer's own normally arrives long before we would try again.
constexpr std::chrono::milliseconds kPause{50};

}  // namespace

Hello Connector::hello_for(const Connection& connection) const noexcept {
  const Rail& rail = *rails_[connection.rail];
  Hello hello = ours_;
  hello.eager_size = rail.eager_size();
  hello.credits = static_cast<uint16_t>(rail.credits());
  hello.port = port_.name().port();
  hello.to_context = connection.contact.name.context;
  hello.key_half = static_cast<uint8_t>(connection.rail);
  hello.alone = !connection.contact.has({State::kAccepting, State::kEstablished});
  return hello;
}

// An address does not prove the same host and user, so soft0, the last rail, is only tried first.
void Connector::start_dialing(Contact& contact) {
  Connection& connection = add_connection(contact);
  connection.outbound = true;
  connection.rail = contact.name.address.is_local() ? port_.rails() - 1 : 0;
  dial_or_give_up(connection);
}

void Connector::dial_or_give_up(Connection& connection) {
  connection.state = State::kDialing;
  connection.drop_qp();
  const Status status = attempt([&] {
    connection.id = CmId(cm_, rails_[connection.rail]->device().api, connection, port_.dscp());
    connection.id.resolve_address(port_.name().with_port(0), connection.contact.name.address);
  });
  if (status != Status::kOk) give_up(connection, status);
}

void Connector::pause(Connection& connection) {
  connection.drop_qp();
  connection.state = State::kPaused;
  cm_.start_timer(connection, kPause);
}

void Connector::on_dialing_event(Connection& connection, const CmEvent& event) {
  Status status = Status::kOk;
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      status = attempt([&] { connection.id.resolve_route(); });
      break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      status = attempt([&] {
        if (!create_qp(connection)) return pause(connection);
        connection.id.connect(rails_[connection.rail]->device(), bytes_of(hello_for(connection)));
      });
      break;
    case RDMA_CM_EVENT_ESTABLISHED: return on_accepted(connection, event);
    case RDMA_CM_EVENT_REJECTED: return on_rejected(connection, event);
    default: status = event.cause();
  }
  if (status != Status::kOk) give_up(connection, status);
}

void Connector::on_accepted(Connection& connection, const CmEvent& event) {
  connection.theirs = Hello::parse(event.data).value_or(Hello{});
  if (!connection.theirs.usable()) {
    warn_of_mismatch("cannot use", connection.contact.name.text(), connection.theirs);
    return give_up(connection, Status::kProtocol);
  }
  const Status status = SendQueue::speak_first(rails_[connection.rail]->device(), connection.qp);
  status == Status::kOk ? establish(connection) : give_up(connection, status);
}

void Connector::on_rejected(Connection& connection, const CmEvent& event) {
  const std::optional<Hello> theirs = Hello::parse(event.data);
  if (!theirs) {
    if (connection.rail == 0) return give_up(connection, event.cause());
    --connection.rail;
    return dial_or_give_up(connection);
  }
  switch (theirs->answer) {
    case Hello::Answer::kRetry: return pause(connection);
    case Hello::Answer::kNoSuchContext: return give_up(connection, Status::kAddressNotAvailable);
    case Hello::Answer::kOtherVersion:
      warn_of_mismatch("turned away by", connection.contact.name.text(), *theirs);
      return give_up(connection, Status::kProtocol);
    default: return give_up(connection, event.cause());
  }
}

void Connector::on_request(size_t rail_index, CmId id, const Hello& theirs) {
  Contact& contact = contact_at({id.peer().with_port(theirs.port), theirs.from_context});
  Connection& connection = add_connection(contact);
  connection.state = State::kAccepting;
  connection.rail = rail_index;
  connection.theirs = theirs;
  connection.id = std::move(id);
  connection.id.set_handler(connection);
  connection.by_our_name = connection.id.local().same_host(port_.name());
  Hello::Answer answer = Hello::Answer::kRetry;
  const Status status = attempt([&] {
    if (!resolve_conflicts(connection) || !create_qp(connection)) return;
    const bool accepted =
        connection.id.try_accept(rails_[rail_index]->device(), bytes_of(hello_for(connection)));
    answer = accepted ? Hello::Answer::kYes : Hello::Answer::kUnable;
  });
  if (answer == Hello::Answer::kYes) return;
  connection.id.reject(
      bytes_of(Hello::refusal(status == Status::kOk ? answer : Hello::Answer::kUnable)));
  give_up(connection, status);
}

// Ends the connections that a request supersedes, or returns false if one of them supersedes it.
// When two endpoints dial each other, the request of the one with the lower name wins. A request to
// ourselves, or to another address of ours, is no rival: its sender is not waiting for ours.
bool Connector::resolve_conflicts(const Connection& request) {
  Contact& contact = request.contact;
  const Hello& theirs = request.theirs;
  const bool rival = request.by_our_name && theirs.instance != ours_.instance;
  for (auto next = contact.connections.begin(); next != contact.connections.end();) {
    Connection& other = *next++;
    if (other.state == State::kLost) continue;
    const bool established = other.state == State::kEstablished;
    if (other.theirs.instance != 0 && other.theirs.instance != theirs.instance) {
      established ? lose(other, Status::kConnectionReset) : erase(other);
    } else if (rival && other.outbound && !established) {
      if (rdm::PeerName{port_.name(), ours_.from_context} < contact.name) return false;
      erase(other);
    }
  }
  return true;
}

// The peer has lost a connection without our hearing of it, as when the network was down. Only a
// request that has become a connection shows that: one that crossed ours may arrive late.
void Connector::lose_forgotten(const Connection& newest) {
  if (newest.theirs.alone == 0 || !newest.by_our_name || newest.theirs.instance == ours_.instance)
    return;
  for (Connection& other : newest.contact.connections) {
    if (other.state == State::kEstablished && other.by_our_name)
      lose(other, Status::kConnectionReset);
  }
}

}  // namespace weft::verbs::channel
