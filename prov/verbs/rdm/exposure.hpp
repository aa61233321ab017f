#pragma once

#include <optional>

#include "prov/verbs/memory/pin.hpp"
#include "prov/verbs/memory/windows.hpp"

namespace weft::verbs::rdm {

// What a large send has opened to its receiver. Whatever is left here when the send ends is
// destroyed before that is reported: first the windows, then the registrations beneath them.
struct Exposure : Registrations, ListHook<> {  // on a list while the message is being copied
  explicit Exposure(Context& of) noexcept : send(of) {}
  ~Exposure() override {
    if (linked()) List<Exposure>::remove(*this);
  }

  // Null for any other operation.
  static Exposure* of(const Context& operation) noexcept {
    return (operation.flags & FI_SEND) != 0 ? static_cast<Exposure*>(operation.attachment.get())
                                            : nullptr;
  }

  Context& send;
  Few<Window> windows;
  std::optional<Status> verdict;  // the receiver's, which stands whatever becomes of the connection
  size_t copied = 0;
  size_t to_copy = 0;
};

}  // namespace weft::verbs::rdm
