// Large messages. The sender registers its buffers and offers them; the receiver reads what it has
// room for, and answers kDone. Both registrations last only that long.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {
namespace {

// Several reads of this size fill any link, and small packets get a turn between them.
constexpr size_t kLargestRead = size_t{16} << 20;

struct Pull : Registrations {
  Offer offer{};
  size_t posted = 0;
  size_t total = 0;
};

// The buffer that holds byte `offset` of them all, and the place in it.
template <class Buffers, class SizeOf>
std::pair<size_t, size_t> locate(const Buffers& buffers, size_t offset, SizeOf size_of) noexcept {
  size_t index = 0;
  for (; offset >= size_of(buffers[index]); ++index) offset -= size_of(buffers[index]);
  return {index, offset};
}

Status post_read(Connection& connection, const Context& receive, Pull& pull) noexcept {
  const auto [to, to_offset] =
      locate(receive.iov, pull.posted, [](const iovec& iov) { return iov.iov_len; });
  const auto [from, from_offset] =
      locate(pull.offer.segments, pull.posted, [](const Segment& part) { return part.length; });
  const Segment& source = pull.offer.segments[from];
  const size_t size = std::min({receive.iov[to].iov_len - to_offset, source.length - from_offset,
                                kLargestRead, size_t{connection.rail().device().max_message}});
  ibv_sge sge{reinterpret_cast<uintptr_t>(receive.iov[to].iov_base) + to_offset,
              static_cast<uint32_t>(size), pull.regions[to]->lkey};
  ibv_send_wr request{.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_READ};
  request.wr.rdma = {source.address + from_offset, static_cast<uint32_t>(source.key)};
  pull.posted += size;
  return connection.post(request, pull.posted == pull.total ? IBV_SEND_SIGNALED : 0);
}

// Registers the first `size` bytes of the buffers.
void register_buffers(Registrations& into, const Rail& rail, Iovs iovs, size_t size, int access) {
  for (size_t i = 0; i < iovs.size(); ++i) {
    const size_t part = std::min(iovs[i].iov_len, size);
    if (part != 0)
      into.regions[i] = rail.protection().register_memory(iovs[i].iov_base, part, access);
    size -= part;
  }
}

}  // namespace

size_t Engine::offer_size(const Context& send) noexcept { return send.iov_count * sizeof(Segment); }

void Engine::send_offer(Held& held, Connection& route, Context& send) {
  std::array<Segment, kIovLimit> segments{};
  const Status prepared = attempt([&] {
    auto exposed = std::make_unique<Registrations>();
    register_buffers(*exposed, route.rail(), send.iovs(), send.capacity, IBV_ACCESS_REMOTE_READ);
    for (size_t i = 0; i < send.iov_count; ++i) {
      if (!exposed->regions[i]) continue;
      segments[i] = {reinterpret_cast<uintptr_t>(send.iov[i].iov_base), send.iov[i].iov_len,
                     exposed->regions[i]->rkey};
    }
    send.attachment = std::move(exposed);
    route.expect_answer(send);
  });
  if (prepared != Status::kOk) return finish(held, send, prepared);

  Header header = Header::for_message(send.flags, send.tag, send.data);
  header.op = Op::kOffer;
  header.flags |= Header::kWantsDone;
  header.id = send.id;
  const iovec payload{segments.data(), offer_size(send)};
  const Status status = route.send(header, {&payload, 1}, payload.iov_len, false);
  if (status != Status::kOk) fail(route, status);
}

void Engine::start_pull(Context& receive, Connection& from, const Offer& offer) {
  receive.received = offer.length;
  const size_t total = std::min(offer.length, receive.capacity);
  if (total == 0) return answer(receive, from);
  receive.status = attempt([&] {
    auto pull = std::make_unique<Pull>();
    pull->offer = offer;
    pull->total = total;
    register_buffers(*pull, from.rail(), receive.iovs(), total,
                     from.rail().device().read_target_access());
    receive.attachment = std::move(pull);
  });
  if (receive.status != Status::kOk) return answer(receive, from);
  from.pulls.push_back(receive);
  stall(from);
}

bool Engine::post_pulls(Connection& connection) {
  while (!connection.pulls.empty() && connection.can_post()) {
    Context& receive = connection.pulls.front();
    auto& pull = static_cast<Pull&>(*receive.attachment);
    if (const Status status = post_read(connection, receive, pull); status != Status::kOk) {
      fail(connection, status);
    } else if (pull.posted == pull.total) {
      connection.await(*connection.pulls.pop_front());
    }
  }
  return connection.pulls.empty();
}

void Engine::answer(Context& receive, Connection& connection) noexcept {
  connection.answers.push_back(receive);
  stall(connection);
}

// A receive completes only now, because its application may make no more progress afterwards.
bool Engine::post_answers(Held& held, Connection& connection) {
  while (!connection.answers.empty() && connection.can_send(Op::kDone, 0)) {
    Context& receive = *connection.answers.pop_front();
    const Header done{.op = Op::kDone, .id = receive.id, .data = receive.status != Status::kOk};
    const Status status = connection.send(done, {}, 0, false);
    if (status != Status::kOk) fail(connection, status);
    finish(held, receive);
  }
  return connection.answers.empty();
}

void Engine::on_done(Held& held, Connection& connection, const Header& header) {
  Context* send = connection.take_answered(header.id);
  if (send == nullptr) return fail_for_violation(connection, "an answer to no message");
  finish(held, *send, header.data == 0 ? Status::kOk : Status::kRemoteIo);
}

}  // namespace weft::verbs::rdm
