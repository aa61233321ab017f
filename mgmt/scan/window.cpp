#include "mgmt/scan/window.hpp"

#include <infiniband/mad.h>

#include <algorithm>

#include "mgmt/format.hpp"
#include "mgmt/mad/wire.hpp"

namespace weft::mgmt {
namespace {

Request request_for(Question question, const Route& route) {
  const uint8_t port = question.about.number;
  switch (question.kind) {
    case Question::Kind::kNeighbour: return {.attribute = IB_ATTR_NODE_INFO, .route = route};
    case Question::Kind::kDescription: return {.attribute = IB_ATTR_NODE_DESC, .route = route};
    case Question::Kind::kSwitchInfo: return {.attribute = IB_ATTR_SWITCH_INFO, .route = route};
    case Question::Kind::kPortInfo:
      return {.attribute = IB_ATTR_PORT_INFO, .modifier = port, .route = route};
    case Question::Kind::kFdr10: break;
  }
  return {.attribute = IB_ATTR_MLNX_EXT_PORT_INFO, .modifier = port, .route = route};
}

}  // namespace

RequestWindow::RequestWindow(Transport& transport, const DiscoveryOptions& options)
    : transport_(transport),
      size_(options.window),
      patience_(options.patience),
      transaction_(first_transaction(transport)) {
  require_valid(patience_);
  if (size_ == 0 || size_ > DiscoveryOptions::kMaxWindow) {
    throw Error(fmt::format("the window must be between 1 and {}", DiscoveryOptions::kMaxWindow));
  }
  channel_ = transport.open(transport.resolve(options.port, true).subnet_management);
  channel_->add_agent(MadClass::kSubnetByRoute);
}

bool RequestWindow::another_is_probing(NodeId node) const noexcept {
  return std::any_of(pending_.begin(), pending_.end(), [&](const Pending& pending) {
    return pending.question.kind == Question::Kind::kNeighbour && pending.retries == 0 &&
           pending.question.about.node != node;
  });
}

void RequestWindow::ask(Question question, const Route& route) {
  transmit({question, request_for(question, route)});
}

Answer RequestWindow::next_answer() {
  for (;;) {
    std::optional<Answer> answer;
    const Milliseconds left = time_until(transport_, pending_.front().deadline);
    if (left.count() <= 0) {
      answer = settle(pending_.begin(), false);
    } else if (channel_->receive(received_, left)) {
      const auto transaction = transaction_of(received_, MadClass::kSubnetByRoute);
      const auto slot = std::find_if(pending_.begin(), pending_.end(), [&](const Pending& pending) {
        return pending.transaction == transaction;
      });
      if (slot != pending_.end()) answer = settle(slot, received_.error == 0);
    }
    if (answer) return std::move(*answer);
  }
}

void RequestWindow::transmit(Pending pending) {
  pending.transaction = ++transaction_;
  send_request(*channel_, pending.request, destination_of(pending.request), pending.transaction,
               transport_.management_key, patience_.timeout);
  pending.deadline = transport_.now() + patience_.timeout;
  pending_.push_back(std::move(pending));
  ++requests_sent_;
}

// Ends an attempt. There is no answer yet if another attempt follows.
std::optional<Answer> RequestWindow::settle(Slot slot, bool answered) {
  Pending pending = std::move(*slot);
  pending_.erase(slot);
  if ((!answered || is_busy(received_.mad)) && pending.retries < patience_.retries) {
    ++pending.retries;
    transmit(std::move(pending));
    return std::nullopt;
  }
  if (!answered) return Answer{pending.question, {}, timeout_error(patience_)};
  try {
    return Answer{pending.question, decode_reply(pending.request, received_.mad).data};
  } catch (const MadError& error) {
    return Answer{pending.question, {}, error};
  }
}

}  // namespace weft::mgmt
