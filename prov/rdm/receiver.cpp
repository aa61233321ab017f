#include "prov/rdm/receiver.hpp"

namespace weft::rdm {

void Receiver::join(Engine& engine, Av& av) {
  if (std::ranges::count(engines_, &engine) != 0) return;
  if (!engines_.empty() && &engines_.front()->peers().av() != &av)
    Log().fail(Status::kInvalid, "endpoints on a shared receive context must have the same AV");
  engines_.push_back(&engine);
  engine.start(av, matcher_);
}

void Receiver::leave(Engine& engine) noexcept {
  std::erase(engines_, &engine);
  matcher_.discard_messages(engine.reporter());
}

Status Receiver::match(Held& held, Context& receive) {
  return send_what_is_due(held, matcher_.match_or_post(held, receive));
}

// FI_PEEK, FI_CLAIM and FI_DISCARD, as fi_tagged(3) describes them. A peek or a discard is a
// receive with no room, which is not told that it was truncated.
Status Receiver::probe(Held& held, Engine& engine, Transfer transfer) {
  if ((transfer.flags & FI_CLAIM) != 0 && transfer.user == nullptr)
    return Log().refuse(Status::kInvalid, "FI_CLAIM needs a context");
  if ((transfer.flags & FI_WEFT_PEEK_WAIT) != 0 &&
      (transfer.flags & (FI_PEEK | FI_DISCARD)) != FI_PEEK)
    return Log().refuse(Status::kBadFlags, "FI_WEFT_PEEK_WAIT needs FI_PEEK, without FI_DISCARD");
  if ((transfer.flags & (FI_PEEK | FI_CLAIM)) == 0)
    return Log().refuse(Status::kBadFlags, "FI_DISCARD needs FI_PEEK or FI_CLAIM");
  if ((transfer.flags & (FI_PEEK | FI_DISCARD)) != 0) transfer.iovs = {};
  if ((transfer.flags & FI_PEEK) == 0) {
    Context& receive = Matcher::make_receive(held, transfer, nullptr);
    return send_what_is_due(held, matcher_.receive_claimed(held, receive));
  }

  // A client that only ever peeks must still see messages arrive.
  for (Engine* member : engines_) member->poll(held);
  const Source* source = nullptr;
  if (!find_source(&engine, transfer, source)) return Status::kInvalid;
  Context& peek = Matcher::make_receive(held, transfer, source);
  return send_what_is_due(held, matcher_.peek(held, peek, engine.reporter()));
}

// The application may not call again for a while, so a sender that waits is served now.
Status Receiver::send_what_is_due(Held& held, Status status) {
  if (!matcher_.take_packet_due()) return status;
  for (Engine* member : engines_) {
    if (member->has_work()) member->poll(held);
  }
  return status;
}

}  // namespace weft::rdm
