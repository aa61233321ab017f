#pragma once

#include <map>

#include "core/observed.hpp"
#include "prov/rdm/source.hpp"

namespace weft::rdm {

// Gathers what an endpoint is waiting for, by peer and kind, for `weft stat`. Each group remembers
// the tag of its oldest operation.
class WaitList {
 public:
  // `peer` is null for any.
  void add(const Source* peer, Wait::Kind kind, uint64_t tag, uint64_t order = 0,
           uint64_t ignore = 0) {
    Group& group = groups_[{kind, peer}];
    if (group.count++ == 0 || order < group.order)
      group = {group.count, tag, order, static_cast<uint32_t>(ignore)};
  }
  void add_all(const Source& peer, Wait::Kind kind, List<Context>& operations) {
    for (const Context& operation : operations) add(&peer, kind, operation.tag);
  }

  std::vector<Wait> list() const {
    std::vector<Wait> waits;
    for (const auto& [key, group] : groups_) {
      const std::string peer = key.second != nullptr ? key.second->address().text() : "";
      waits.push_back({stat_wire::name_of(peer), key.first, group.ignored, group.count, group.tag});
    }
    return waits;
  }

 private:
  struct Group {
    uint64_t count = 0;
    uint64_t tag = 0;
    uint64_t order = 0;
    uint32_t ignored = 0;
  };

  std::map<std::pair<Wait::Kind, const Source*>, Group> groups_;
};

}  // namespace weft::rdm
