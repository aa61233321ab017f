#pragma once

#include <bit>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "core/access.hpp"
#include "util/status.hpp"

namespace weft::verbs::channel {

// The keys that a peer's regions have at the far end of one link, where that is not the port of the
// peer's domain. The connection thread brings the answers.
class PeerKeys {
 public:
  // `ask` is called with no lock held. If it throws, the question is put again later.
  explicit PeerKeys(std::function<void(uint64_t key)> ask) noexcept : ask_(std::move(ask)) {}

  // Replaces the keys' lower halves. kAgain until all are known, and otherwise the peer's refusal,
  // if any. If `sparing`, it asks only for a key that it has seen before: a registration that
  // serves one transfer would come too late for it.
  Status translate(Access& rma, bool sparing) noexcept;
  void answer(uint64_t key, Status status, uint32_t far_key) noexcept;

 private:
  struct Entry {
    // A shortage may pass. The refusal stands meanwhile, and the questions come ever more rarely.
    bool is_time_to_ask_again() noexcept {
      return is_answered && ++refused_uses >= 16 && std::has_single_bit(refused_uses);
    }

    bool asked = false;
    bool is_answered = false;
    Status status = Status::kAgain;
    uint32_t far_key = 0;
    uint32_t refused_uses = 0;
  };

  Status translate(uint64_t& key, bool sparing);

  std::function<void(uint64_t key)> ask_;
  std::mutex mutex_;
  size_t unanswered_ = 0;
  std::unordered_map<uint64_t, Entry> entries_;
};

}  // namespace weft::verbs::channel
