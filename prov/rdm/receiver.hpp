#pragma once

#include "prov/rdm/engine.hpp"

namespace weft::rdm {

// The calls that post receives, for one endpoint or for all that share a receive context. The
// engine that a call names looks up its source, and reports what concerns no message, such as a
// cancelled receive.
class Receiver {
 public:
  explicit Receiver(uint64_t caps) noexcept : directed_((caps & FI_DIRECTED_RECV) != 0) {}

  Matcher& matcher() noexcept { return matcher_; }
  // Null if no engine has joined.
  Engine* first_engine() const noexcept { return engines_.empty() ? nullptr : engines_.front(); }
  // Starts the engine, unless it has joined already.
  void join(Engine& engine, Av& av);
  // The engine's associations must have ended.
  void leave(Engine& engine) noexcept;

  static bool is_probe(const Transfer& transfer) noexcept {
    return (transfer.flags & (FI_PEEK | FI_CLAIM | FI_DISCARD | FI_WEFT_PEEK_WAIT)) != 0;
  }
  bool names_source(const Transfer& transfer) const noexcept {
    return transfer.address != FI_ADDR_UNSPEC && directed_;
  }

  // `engine` may be null if the transfer is no probe and names no source.
  [[gnu::always_inline]] Status receive(Held& held, Engine* engine, const Transfer& transfer) {
    if (is_probe(transfer)) return probe(held, *engine, transfer);
    const Source* source = nullptr;
    if (!find_source(engine, transfer, source)) return Status::kInvalid;
    Context& receive = Matcher::make_receive(held, transfer, source);
    return matcher_.can_post(transfer.flags) ? matcher_.post(held, receive) : match(held, receive);
  }

  // The fast path: a receive of one buffer that only has to be posted. False for any other.
  [[gnu::always_inline]] bool receive_at_once(Held& held, Engine& engine,
                                              const Transfer& transfer) noexcept {
    if (!names_source(transfer)) return matcher_.post_at_once(held, transfer, nullptr);
    const Source* source = engine.peers().source_at_once(transfer.address);
    return source != nullptr && matcher_.post_at_once(held, transfer, source);
  }

 private:
  // Leaves `source` alone if any will do. False for an address that is not in the AV.
  [[gnu::always_inline]] bool find_source(Engine* engine, const Transfer& transfer,
                                          const Source*& source) const {
    if (!names_source(transfer)) return true;
    const Peer* peer = engine->peers().find(transfer.address);
    if (peer != nullptr) source = peer->source.get();
    return peer != nullptr;
  }
  Status match(Held& held, Context& receive);
  Status probe(Held& held, Engine& engine, Transfer transfer);
  Status send_what_is_due(Held& held, Status status);

  bool directed_;
  Matcher matcher_;
  std::vector<Engine*> engines_;
};

}  // namespace weft::rdm
