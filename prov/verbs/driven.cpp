#include "prov/verbs/driven.hpp"

#include <fcntl.h>

namespace weft::verbs {

Driven::Driven(std::span<const Protection> rails) : rails_(rails), descriptors_{signal_.fd()} {
  for (const Protection& rail : rails) {
    const Api& api = rail.device.api;
    channels_.push_back(own(api.create_comp_channel(rail.device.context), api.destroy_comp_channel,
                            "ibv_create_comp_channel"));
    if (fcntl(channels_.back()->fd, F_SETFL, O_NONBLOCK) != 0) throw_errno(errno, "fcntl");
    descriptors_.push_back(channels_.back()->fd);
  }
}

void Driven::arm() {
  constexpr int kMostRounds = 4;
  for (int round = 0; round < kMostRounds; ++round) {
    clear();
    if (!request_events()) return;
  }
  wake();
}

void Driven::clear() {
  signal_.clear();
  for (size_t i = 0; i < rails_.size(); ++i) {
    const Api& api = rails_[i].device.api;
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    while (api.get_cq_event(channel(i), &cq, &unused) == 0) api.ack_cq_events(cq, 1);
  }
}

}  // namespace weft::verbs
