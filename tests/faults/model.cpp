// What a round of the random test must look like, however its processes were scheduled.

#include <list>
#include <stdexcept>
#include <utility>

#include "tests/faults/journal.hpp"

namespace weft::faults {
namespace {

bool is_message(const Operation& operation) {
  return operation.kind == Kind::kSend || operation.kind == Kind::kInject;
}

bool matches(const Operation& receive, size_t seat, const Operation& message) {
  return receive.tagged == message.tagged &&
         (receive.peer == FI_ADDR_UNSPEC || receive.peer == seat) &&
         ((receive.tag ^ message.tag) & ~receive.ignore) == 0;
}

// Checks what was aimed at one surviving process.
class Referee {
 public:
  Referee(const Board& board, const Journal& target) : board_(board), target_(target) {}

  void check() {
    for (const Entry& entry : target_.all()) {
      require(entry.outcome.ended, "an operation did not end", target_, entry);
      if (entry.operation.kind == Kind::kReceive) note_arrival(entry);
    }
    for (size_t from = 0; from < board_.journals.size(); ++from) check_sender(from);
    for (const Entry& entry : target_.all()) {
      if (entry.operation.kind == Kind::kReceive) check_match(entry);
    }
  }

 private:
  void require(bool holds, const char* rule, const Journal& journal, const Entry& entry) const {
    if (holds) return;
    const Operation& op = entry.operation;
    std::array<char, 400> text{};
    snprintf(text.data(), text.size(),
             "%s: entry %td of journal %td (kind %d, seat %ld, size %zu, tag %#lx, flags %#lx, "
             "cancelled %d) has error %d and data %#lx",
             rule, &entry - journal.entries.data(), &journal - board_.journals.data(),
             static_cast<int>(op.kind), op.peer, op.size, op.tag, op.flags, entry.cancelled,
             entry.outcome.error, entry.outcome.data);
    throw std::logic_error(text.data());
  }

  bool is_replacement(const Journal& journal) const { return &journal == &board_.journals.back(); }

  // Nothing may go wrong between two such processes, however often their links break. What is aimed
  // at a replacement may have been meant for its predecessor.
  bool undisturbed(const Journal& from) const { return !from.killed && !is_replacement(target_); }

  void note_arrival(const Entry& receive) {
    const Outcome& got = receive.outcome;
    if (got.data == 0) {
      return require(receive.cancelled && got.error == FI_ECANCELED,
                     "a receive ended without a message", target_, receive);
    }
    const MessageId id = MessageId::from(got.data);
    const bool known = id.round == board_.round && id.journal < board_.journals.size() &&
                       id.index < board_.journals[id.journal].size;
    require(known, "a message was never sent", target_, receive);
    const Journal& from = board_.journals[id.journal];
    const Operation& sent = from.entries[id.index].operation;
    require(is_message(sent) && sent.peer == target_.seat, "a message went astray", target_,
            receive);
    require(arrivals_[id.journal][id.index] == nullptr, "a message came twice", target_, receive);
    arrivals_[id.journal][id.index] = &receive;
    const size_t room = receive.operation.size;
    if (got.error != 0 && got.error != FI_ETRUNC) {
      return require(!undisturbed(from), "a receive failed for no reason", target_, receive);
    }
    require(got.intact && got.size == std::min(sent.size, room) && got.tag == sent.tag &&
                (got.error == FI_ETRUNC) == (sent.size > room),
            "a message was damaged", target_, receive);
  }

  void check_sender(size_t number) {
    const Journal& from = board_.journals[number];
    const Entry* last_add = nullptr;
    for (const Entry& entry : from.all()) {
      const Kind kind = entry.operation.kind;
      if (kind == Kind::kReceive || entry.operation.peer != target_.seat) continue;
      const Entry* arrival = arrivals_[number][&entry - from.entries.data()];
      if (arrival != nullptr) waiting_[number].push_back(&entry.operation);
      if (from.killed) continue;
      const bool withdrawn = entry.cancelled && entry.outcome.error == FI_ECANCELED;
      if (undisturbed(from)) {
        require(entry.has_bad_address() ? entry.outcome.error == FI_EACCES
                                        : entry.outcome.good() || withdrawn,
                "an operation failed for no reason, or did not fail for its own", from, entry);
        require(!withdrawn || arrival == nullptr, "a cancelled message arrived", from, entry);
      }
      if (!entry.outcome.ended || entry.outcome.error != 0 || is_replacement(target_)) continue;
      require(!is_message(entry.operation) || arrival != nullptr, "a message was lost", from,
              entry);
      if (kind == Kind::kAdd) check_addition(from, std::exchange(last_add, &entry), entry);
      // A read is of what the entry before it wrote.
      if (kind == Kind::kRead && (&entry - 1)->outcome.good()) {
        require(entry.outcome.intact, "a read missed the write before it", from, entry);
      }
    }
  }

  // Each seat adds 1 to a counter of its own, where a killed predecessor's may still land.
  void check_addition(const Journal& from, const Entry* before, const Entry& entry) const {
    if (before == nullptr) return;
    const uint64_t step = entry.outcome.data - before->outcome.data;
    require(is_replacement(from) ? step - 1 < from.entries.size() : step == 1,
            "an addition was lost, repeated or overtaken", from, entry);
  }

  // In the order of posting, each receive takes the first of its sender's messages that it matches.
  void check_match(const Entry& receive) {
    const auto first_match = [&](size_t from) {
      return std::ranges::find_if(waiting_[from], [&](const Operation* message) {
        return matches(receive.operation, board_.journals[from].seat, *message);
      });
    };
    if (receive.outcome.data != 0) {
      const size_t from = MessageId::from(receive.outcome.data).journal;
      const auto due = first_match(from);
      require(due != waiting_[from].end() && (*due)->data == receive.outcome.data,
              "a receive took the wrong message", target_, receive);
      waiting_[from].erase(due);
    } else if (receive.in_vain) {
      for (size_t from = 0; from < waiting_.size(); ++from) {
        require(first_match(from) == waiting_[from].end(), "a receive was passed over", target_,
                receive);
      }
    }
  }

  const Board& board_;
  const Journal& target_;
  // For each message of each journal, the receive that took it.
  std::vector<std::vector<const Entry*>> arrivals_{
      kSeats + 1, std::vector<const Entry*>(target_.entries.size())};
  std::array<std::list<const Operation*>, kSeats + 1> waiting_;
};

}  // namespace

void check_against_model(const Board& board) {
  for (const Journal& journal : board.journals) {
    if (!journal.killed) Referee(board, journal).check();
  }
}

}  // namespace weft::faults
