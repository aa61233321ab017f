#include "tests/rdm/model.hpp"

#include <stdexcept>

namespace weft::rdm::test {
namespace {

void require(bool holds, const char* what, uint64_t number = 0) {
  if (holds) return;
  throw std::logic_error(std::string("expected that ") + what + ": message " +
                         std::to_string(number));
}

bool matches(const Model::Receive& receive, const Model::Send& send) {
  return receive.at == send.to && (receive.from == nullptr || receive.from == send.from) &&
         ((receive.tag ^ send.message.tag) & ~receive.ignore) == 0;
}

bool is_large(const Model::Send& send) { return send.message.size > kLeastEagerSize; }
bool waits_for_match(const Model::Send& send) {
  return is_large(send) || (send.message.flags & FI_MATCH_COMPLETE) != 0;
}

}  // namespace

auto Model::add(Send send) -> Send& {
  send.message.seed = sends.size() + 1;
  return sends.emplace_back(send);
}

auto Model::add(Receive receive) -> Receive& {
  Receive& added = receives.emplace_back(receive);
  const auto found =
      std::ranges::find_if(unexpected_, [&](const Send* send) { return matches(added, *send); });
  if (found == unexpected_.end()) return *posted_.emplace_back(&added);
  added.send = *found;
  added.send->receive = &added;
  unexpected_.erase(found);
  return added;
}

void Model::cancel(Receive& receive) {
  if (posted_.remove(&receive) != 0) receive.cancelled = true;
}

void Model::on_packet(const PeerName& from, const PeerName& to, const Header& header) {
  if (header.op == Op::kEager || header.op == Op::kRts) {
    Send& send = sends.at(header.data - 1);
    require(send.from->name() == from && send.to->name() == to, "it takes its own way",
            header.data);
    send.id = header.id;
    if (!links_broke || !send.arrived) on_arrival(send);
    return;
  }
  if (header.op != Op::kCancel) return;
  // Each association numbers its sends afresh, so only the latest with this id can be meant.
  const auto found = std::find_if(sends.rbegin(), sends.rend(), [&](const Send& send) {
    return send.arrived && send.id == header.id && send.from->name() == from &&
           send.to->name() == to;
  });
  require(found != sends.rend() && found->cancel_asked, "only a cancelled send is withdrawn");
  if (waits_for_match(*found) && unexpected_.remove(&*found) != 0) found->withdrawn = true;
}

void Model::on_arrival(Send& send) {
  const uint64_t number = send.message.seed;
  require(std::exchange(last_arrived_[{send.from, send.to}], number) < number,
          "messages arrive once, and in the order sent", number);
  send.arrived = true;
  const auto found = std::ranges::find_if(
      posted_, [&](const Receive* receive) { return matches(*receive, send); });
  if (found == posted_.end()) return unexpected_.push_back(&send);
  send.receive = *found;
  send.receive->send = &send;
  posted_.erase(found);
}

void Model::check_progress() const {
  for (const Send& send : sends) {
    if (!send.call->succeeded()) continue;
    const uint64_t number = send.message.seed;
    require(!waits_for_match(send) || send.receive != nullptr, "it waits for its match", number);
    require((send.message.flags & FI_DELIVERY_COMPLETE) == 0 || send.arrived,
            "it waits for its delivery", number);
  }
}

void Model::check_outcomes() const {
  check_progress();
  for (const Send& send : sends) check(send);
  for (const Receive& receive : receives) check(receive);
}

void Model::check(const Send& send) const {
  const uint64_t number = send.message.seed;
  const int error = send.call->entry.err;
  require(send.call->ended, "every send ends", number);
  if (error == FI_ECANCELED)
    return require(send.cancel_asked && send.receive == nullptr, "a cancelled one is not received",
                   number);
  require(error == 0 && !send.withdrawn, "a send succeeds", number);
  require(send.receive != nullptr, "a message is received", number);
}

void Model::check(const Receive& receive) const {
  const fi_cq_err_entry& entry = receive.call->entry;
  require(receive.call->ended, "every receive ends");
  if (receive.cancelled) return require(entry.err == FI_ECANCELED, "a cancelled receive says so");
  const Send& send = *receive.send;
  const Message& message = send.message;
  require(entry.err == (message.size > receive.size ? FI_ETRUNC : 0),
          "a receive succeeds if its message fits", message.seed);
  require(entry.tag == message.tag &&
              receive.call->received(std::min(message.size, receive.size), message.seed),
          "a receive has the message that the model gave it", message.seed);
}

}  // namespace weft::rdm::test
