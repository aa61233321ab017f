// The sender's side of a large message. It offers its buffers under keys that live for this one
// transfer, and the send ends once the receiver has answered and the keys are dead.

#include "prov/verbs/rdm/engine.hpp"
#include "prov/verbs/rdm/exposure.hpp"

namespace weft::verbs::rdm {
namespace {

// A window over a cached registration where that can be had, and else a registration of its own.
// Nothing if locked memory has run out.
std::optional<uint32_t> expose(Connection& route, Exposure& exposure, size_t index,
                               Status& posted) {
  const iovec& buffer = exposure.send.iov[index];
  const Protection& protection = route.rail().protection();
  Pin& pin = exposure.regions[index];
  if (route.window_support() != WindowSupport::kNone) {
    pin = protection.cached(buffer, route.local_rights());
    if (Window window = pin ? route.rail().windows().take() : Window()) {
      posted = window.bind(pin.get(), buffer,
                           [&](ibv_send_wr& request) { return route.post(request, 0); });
      const uint32_t key = window.key();
      exposure.windows.items[exposure.windows.count++] = std::move(window);
      return key;
    }
  }
  pin = route.rail().trusts_peers() ? protection.cached(buffer, IBV_ACCESS_REMOTE_READ) : Pin();
  if (!pin)
    pin = Pin(protection.try_register(buffer.iov_base, buffer.iov_len, IBV_ACCESS_REMOTE_READ));
  if (pin) return pin->rkey;
  protection.fail_unless_short(buffer.iov_len);
  return std::nullopt;
}

// Returns the offer's flags.
uint8_t expose_all(Connection& route, Exposure& exposure, Few<Segment>& segments, Status& posted) {
  const Iovs buffers = exposure.send.iovs();
  uint8_t flags = Header::kWantsDone;
  for (size_t i = 0; i < buffers.size() && posted == Status::kOk; ++i) {
    if (buffers[i].iov_len == 0) continue;
    const std::optional<uint32_t> key = expose(route, exposure, i, posted);
    if (!key) flags |= Header::kUnexposed;
    segments.push(
        {reinterpret_cast<uintptr_t>(buffers[i].iov_base), buffers[i].iov_len, key.value_or(0)});
  }
  const bool one_window = segments.count == 1 && exposure.windows.count == 1;
  if (one_window && route.window_support() == WindowSupport::kRemote) flags |= Header::kInvalidate;
  return flags;
}

void recycle(Rail& rail, Exposure& exposure) noexcept {
  for (Few<Window>& windows = exposure.windows; windows.count != 0;) {
    rail.windows().give(std::move(windows.items[--windows.count]));
  }
}

}  // namespace

bool Engine::can_offer(const Connection& route, const Context& send) noexcept {
  return route.can_send(Op::kOffer, send.iov_count * sizeof(Segment)) &&
         route.can_post(send.iov_count + 1);
}

void Engine::send_offer(Held& held, Connection& route, Context& send) {
  Status status = attempt([&] {
    send.attachment = std::make_unique<Exposure>(send);
    route.expect_answer(send);
  });
  if (status != Status::kOk) return finish(held, send, status);

  Header header = Header::for_message(send.flags, send.tag, send.data);
  count_message(counters_.sent_rendezvous, send.capacity);
  header.op = Op::kOffer;
  header.id = send.id;
  Few<Segment> segments;
  const Status exposed =
      attempt([&] { header.flags |= expose_all(route, *Exposure::of(send), segments, status); });
  const iovec payload{segments.items.data(), segments.count * sizeof(Segment)};
  if (exposed != Status::kOk) {
    conclude(held, route, *route.take_answered(send.id), exposed);
  } else if (status == Status::kOk) {
    status = route.send(header, {&payload, 1}, payload.iov_len, false);
  }
  if (status != Status::kOk) fail(route, status);
}

void Engine::on_done(Held& held, Connection& connection, const Header& header,
                     const ibv_wc& completion) {
  Context* send = connection.take_answered(header.id);
  if (send == nullptr) return fail_for_violation(connection, "an answer to no message");
  const Status verdict = header.data == kReceived    ? Status::kOk
                         : header.data == kWithdrawn ? Status::kCanceled
                                                     : Status::kRemoteIo;
  if (verdict == Status::kRemoteIo) ++counters_.errors;
  Exposure* exposure = Exposure::of(*send);
  if (exposure != nullptr && (completion.wc_flags & IBV_WC_WITH_INV) != 0 &&
      exposure->windows.count == 1 &&
      completion.invalidated_rkey == exposure->windows.items[0].key()) {
    recycle(connection.rail(), *exposure);
  }
  conclude(held, connection, *send, verdict);
}

// Ends the send, once any windows that it still has have been invalidated.
void Engine::conclude(Held& held, Connection& connection, Context& send, Status verdict) noexcept {
  Exposure* exposure = Exposure::of(send);
  if (exposure == nullptr || exposure->windows.count == 0) return finish(held, send, verdict);
  if (exposure->linked()) connection.copying.remove(*exposure);
  exposure->verdict = verdict;
  connection.revoking.push_back(send);
  stall(connection);
}

// If only some are posted the connection ends, and that destroys all of its windows.
bool Engine::post_revocations(Connection& connection) noexcept {
  while (!connection.revoking.empty()) {
    const Few<Window>& windows = Exposure::of(connection.revoking.front())->windows;
    if (!connection.can_post(windows.count)) return false;
    Status status = Status::kOk;
    for (size_t i = 0; i < windows.count && status == Status::kOk; ++i) {
      ibv_send_wr request = windows.items[i].invalidation();
      status = connection.post(request, i + 1 == windows.count ? IBV_SEND_SIGNALED : 0);
    }
    status == Status::kOk ? connection.await(*connection.revoking.pop_front())
                          : fail(connection, status);
  }
  return true;
}

void Engine::on_revoked(Held& held, Connection& connection, Exposure& exposure) noexcept {
  if (exposure.send.status == Status::kOk) recycle(connection.rail(), exposure);
  finish(held, exposure.send, exposure.verdict.value_or(Status::kOther));
}

}  // namespace weft::verbs::rdm
