#pragma once

#include <weft/mgmt/discovery.hpp>

namespace weft::mgmt {

// One request of a scan.
struct Question {
  enum class Kind : uint8_t { kNeighbour, kDescription, kSwitchInfo, kPortInfo, kFdr10 };

  Kind kind;
  PortRef about;  // for kNeighbour, the port whose cable is followed
};

struct Answer {
  Question question;
  std::vector<uint8_t> data;
  std::optional<MadError> error;
};

// Keeps several directed-route requests outstanding, and retries them. It has its own channel, so
// nothing else can receive their replies.
class RequestWindow {
 public:
  RequestWindow(Transport& transport, const DiscoveryOptions& options);

  bool empty() const noexcept { return pending_.empty(); }
  bool full() const noexcept { return pending_.size() == size_; }
  size_t requests_sent() const noexcept { return requests_sent_; }
  // Whether a node other than this one has a kNeighbour question out, on its first attempt.
  bool another_is_probing(NodeId node) const noexcept;

  void ask(Question question, const Route& route);
  // Waits until a request ends. The window must not be empty.
  Answer next_answer();

 private:
  struct Pending {
    Question question;
    Request request;
    unsigned retries = 0;
    uint32_t transaction = 0;
    TimePoint deadline;
  };
  using Slot = std::vector<Pending>::iterator;

  void transmit(Pending pending);
  std::optional<Answer> settle(Slot slot, bool answered);

  Transport& transport_;
  size_t size_;
  Patience patience_;
  std::unique_ptr<Channel> channel_;
  std::vector<Pending> pending_;  // by deadline
  uint32_t transaction_;
  size_t requests_sent_ = 0;
  Received received_;
};

}  // namespace weft::mgmt
