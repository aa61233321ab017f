#pragma once

#include <ostream>
#include <weft/mgmt/files.hpp>

#include "mgmt/format.hpp"
#include "mgmt/write/entities.hpp"

namespace weft::mgmt {

template <class... Args>
void put(std::ostream& out, fmt::format_string<Args...> format, Args&&... args) {
  out << fmt::format(format, std::forward<Args>(args)...);
}

// A member of a JSON document, with a line for each element.
template <class PutElement>
void put_list(std::ostream& out, std::string_view name, size_t size, PutElement put_element) {
  put(out, "  \"{}\": [", name);
  for (size_t i = 0; i < size; ++i) {
    out << (i == 0 ? "\n" : ",\n");
    put_element(i);
  }
  out << (size == 0 ? "]" : "\n  ]");
}

// Counts cables by rate.
class RateCounts {
 public:
  void add(Rate rate) {
    ++counts_[{rate.megabits(), rate.str()}];
    ++total_;
  }
  size_t total() const { return total_; }

  // "12 cables at 4xHDR", or "12 cables: 11 at 4xHDR, 1 at 1xHDR".
  std::string str() const {
    const std::string cables = counted(total_, "cable");
    if (counts_.size() == 1) return cables + " at " + name(counts_.begin()->first);
    std::string list;
    for (const auto& [key, count] : counts_) {
      append_item(list, fmt::format("{} at {}", count, name(key)));
    }
    return list.empty() ? cables : cables + ": " + list;
  }

 private:
  using Key = std::pair<uint32_t, std::string>;
  static std::string name(const Key& key) {
    return key.first != 0 ? key.second : "an unknown rate";
  }

  std::map<Key, size_t, std::greater<>> counts_;
  size_t total_ = 0;
};

// "21 switches, 98 adapters, 196 cables at 4xHDR"
std::string headline(const Topology& topology);
// "node01" for "node01.example.org". An IP address stays whole.
inline std::string_view without_domain(std::string_view host) {
  const bool is_address = host.find_first_not_of("0123456789.") == host.npos;
  return is_address ? host : host.substr(0, host.find('.'));
}

// Each gap as a comment that starts with "#".
void put_gap_comments(std::ostream& out, const Topology& topology);
// The first finding about each port, and about the port at its cable's far end.
std::map<PortRef, const Finding*> marked_ports(const Topology& topology,
                                               const std::vector<Finding>& findings);

}  // namespace weft::mgmt
