#include "tests/rdm/node.hpp"

#include <stdexcept>

namespace weft::rdm::test {

bool Call::received(size_t size, uint64_t seed) const {
  Buffer expected = pattern(size, seed);
  expected.resize(buffer.size());
  return ended && entry.len == size && entry.data == seed && buffer == expected;
}

Node::Node(std::unique_ptr<Transport> transport, uint64_t order)
    : transport_(std::move(transport)), tx_attr_{.msg_order = order} {
  worker_.start(av_);
  worker_.engine().lock().with_lock([this](Held& held) {
    worker_.report_transmits_to(held, {.queue = &completions_});
    worker_.engine().reporter().report_receives_to({.queue = &completions_}, 0);
  });
}

bool Node::close() {
  if (!std::exchange(closed_, true)) {
    worker_.linger();
    worker_.stop();
  }
  return worker_.undelivered() == 0;
}

fi_addr_t Node::index_of(const Node& peer) {
  const Address address = peer.name().address;
  const auto [known, is_new] = indices_.try_emplace(address);
  if (is_new) av_.insert(address.data(), 1, &known->second, 0, nullptr);
  return known->second;
}

// Failures are exceptions, as Catch2's macros would take most of the model test's time.
template <class Fn>
Call& Node::call(Buffer buffer, Fn post) {
  Call& made = calls_.emplace_back(Call{std::move(buffer)});
  const iovec iov{made.buffer.data(), made.buffer.size()};
  const Status status = worker_.engine().lock().with_lock([&](Held& held) {
    return post(held, Transfer{.iovs = {&iov, 1}, .user = &made});
  });
  if (status != Status::kOk) made.ended = true, made.entry.err = to_errno(status);
  collect();
  return made;
}

Call& Node::send(const Node& to, const Message& message) {
  const bool injects = (message.flags & FI_INJECT) != 0;
  Call& made = call(pattern(message.size, message.seed), [&](Held& held, Transfer transfer) {
    transfer.address = index_of(to);
    transfer.flags =
        message.flags | FI_TAGGED | FI_SEND | FI_REMOTE_CQ_DATA | (injects ? 0 : FI_COMPLETION);
    transfer.tag = message.tag;
    transfer.data = message.seed;
    if (injects) transfer.user = nullptr;
    return transmitter_.send_at_once(held, transfer) ? Status::kOk
                                                     : transmitter_.send(held, transfer);
  });
  if (injects) made.ended = true, made.buffer = Buffer();
  return made;
}

Call& Node::receive(size_t size, uint64_t tag, uint64_t ignore, const Node* from) {
  return call(Buffer(size), [&](Held& held, Transfer transfer) {
    transfer.address = from != nullptr ? index_of(*from) : FI_ADDR_UNSPEC;
    transfer.flags = FI_TAGGED | FI_RECV | FI_COMPLETION;
    transfer.tag = tag;
    transfer.ignore = ignore;
    return worker_.own_receiver().receive(held, &worker_.engine(), transfer);
  });
}

Call& Node::access(const Node& to, uint64_t flags, Buffer buffer, const Segment& remote) {
  return call(std::move(buffer), [&](Held& held, Transfer transfer) {
    transfer.address = index_of(to);
    transfer.flags = flags | FI_COMPLETION;
    transfer.data = 42;
    Access access{.datatype = FI_UINT64, .op = FI_SUM};
    size_t lacking = access.size = transfer.iovs[0].iov_len;
    access.add_remote(remote, lacking);
    if ((flags & FI_ATOMIC) != 0) access.result.push(transfer.iovs[0]);
    return transmitter_.access(held, transfer, access);
  });
}

void Node::cancel(const Call& call) {
  worker_.engine().lock().with_lock([&](Held& held) {
    if (!worker_.own_receiver().matcher().cancel(held, &call, worker_.engine().reporter()))
      transmitter_.cancel(held, &call);
  });
  collect();
}

Segment Node::share(FakeNetwork& network, Buffer& memory) {
  const Segment segment = network.share(memory);
  regions_.add(segment.key,
               {memory.data(), segment.address, memory.size(), FI_REMOTE_READ | FI_REMOTE_WRITE});
  return segment;
}

bool Node::poll() {
  const bool any =
      worker_.engine().lock().with_lock([this](Held& held) { return worker_.engine().poll(held); });
  collect();
  return any;
}

void Node::collect() {
  for (;;) {
    fi_cq_err_entry entry{};
    const ssize_t count = completions_.read(&entry, 1, nullptr);
    if (count == -FI_EAGAIN) return;
    if (count != 1) completions_.read_error(entry, FI_VERSION(1, 17));
    auto* call = static_cast<Call*>(entry.op_context);
    if (call == nullptr) {
      without_context.push_back(entry);
      continue;
    }
    if (std::exchange(call->ended, true)) throw std::logic_error("an operation ended twice");
    call->entry = entry;
    // ASan then sees any later use of it.
    if ((entry.flags & FI_SEND) != 0) call->buffer = Buffer();
  }
}

// A flush is no event, so only a second quiet round shows that nothing follows from it.
void settle(FakeNetwork& network, const std::vector<Node*>& nodes) {
  network.refusals = 0;
  for (int round = 0, quiet = 0; quiet < 2; ++round) {
    if (round == 10'000) throw std::logic_error("the protocol does not come to rest");
    bool any = false;
    for (Node* node : nodes) any = node->poll() || any;
    while (network.step()) any = true;
    quiet = any ? 0 : quiet + 1;
  }
}

}  // namespace weft::rdm::test
