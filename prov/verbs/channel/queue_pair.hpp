#pragma once

#include "prov/verbs/channel/exposures.hpp"
#include "prov/verbs/channel/hello.hpp"
#include "prov/verbs/channel/own_receives.hpp"
#include "prov/verbs/channel/peer_keys.hpp"

namespace weft::verbs::channel {

// The tag of the list that a queue pair is on while it closes.
struct Closing;

// A link that is one reliably connected queue pair. The connection thread prepares it. Once the
// channel has announced it, it is under the endpoint's Progress.
class alignas(kCacheLine) QueuePair : public rdm::Link, public ListHook<Closing> {
 public:
  // For the connection thread.
  void prepare(Rail& rail, ibv_qp* qp, Scratch* scratch, const Hello& theirs) noexcept;
  size_t send_early(rdm::Packets packets) noexcept { return sends_.send_early(std::move(packets)); }
  void become_side(rdm::Side whose, uint32_t name) noexcept {
    limits_.side = whose;
    limits_.side_name = name;
  }
  void allow_stripes() noexcept;
  void ask_for_introduction() noexcept { limits_.needs_introduction = true; }
  void mark_breaking() noexcept { breaking_.store(true, std::memory_order_relaxed); }

  // For the channel. close() puts the queue pair on `closing`.
  void close_into(List<QueuePair, Closing>& closing) noexcept { closing_ = &closing; }
  bool is_closing() const noexcept { return ListHook<Closing>::linked(); }
  Rail& rail() const noexcept { return sends_.rail(); }
  uint32_t number() const noexcept { return number_; }
  // Whether another route is likelier to work next.
  bool seems_cut() const noexcept { return seems_cut_; }
  void suspect_cut() noexcept { seems_cut_ = true; }
  Exposures& exposures() noexcept { return exposures_; }
  // These two return whether there are operations for take_completed(). The second is for after the
  // device's queue pair has been destroyed.
  bool retire(const ibv_wc& completion) noexcept;
  bool abandon() noexcept;
  // For after disconnecting: whether a request has come back flushed. It posts one if it has to.
  bool has_flushed() noexcept { return sends_.has_flushed(); }

  bool inject(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
              uint64_t data) noexcept final;
  Status send(const rdm::Packet& packet) noexcept final;
  void begin_batch() noexcept final { sends_.queue().open_chain(sends_.rail().post_chain()); }
  Status end_batch() noexcept final;
  Status expose(Context& send, rdm::Exposure& exposure) noexcept override;
  bool try_revoke(Context& send) noexcept final { return Exposures::try_revoke(send); }
  Status revoke(Context& send) noexcept final { return exposures_.revoke(send); }
  bool pin(Context& operation) noexcept final;
  Status read(Context& operation) noexcept final;
  Status write(Context& operation, bool last) noexcept final;
  unsigned distance_to(hmem::Region& region) override;
  bool knows_keys(const Access& rma) noexcept final;
  Status await_keys(const Access& rma) noexcept final;
  Status confirm(Context& operation) noexcept final;
  List<Context>& pending() noexcept final { return sends_.queue().awaited(); }
  uint64_t work_count() const noexcept final { return sends_.queue().posted(); }
  Status keep_alive(bool awaits) noexcept final;
  Status drain() noexcept final { return sends_.drain(); }
  void close() noexcept final {
    if (!is_closing()) closing_->push_back(*this);
  }
  rdm::Outcome outcome() const noexcept final;
  rdm::Packets unconfirmed() final { return sends_.unconfirmed(); }

  std::unique_ptr<OwnReceives> own_receives;  // null where the rail's receives are shared
  std::shared_ptr<PeerKeys> peer_keys;        // null where the keys of the peer's regions work

 protected:
  ~QueuePair() = default;

 private:
  bool inject_any(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
                  uint64_t data) noexcept;
  bool undo_inject() noexcept;
  Status transfer(Context& operation, ibv_wr_opcode opcode, bool takes) noexcept;
  Status translate(Access& rma) noexcept;
  Status refuse(Context& rma, Status status, bool takes) noexcept;
  // Takes the operation, if its last request has been posted.
  Status take_if_posted(Status status, Context* operation) noexcept;
  void complete(Context& operation) noexcept;

  SendPath sends_;
  Exposures exposures_{sends_};
  List<QueuePair, Closing>* closing_ = nullptr;
  uint32_t number_ = 0;
  bool waits_for_key_ = false;
  bool owes_probe_ = false;
  bool seems_cut_ = false;
};

}  // namespace weft::verbs::channel
