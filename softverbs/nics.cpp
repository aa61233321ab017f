#include "softverbs/nics.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "util/words.hpp"

namespace weft::softverbs {
namespace {

struct List {
  List() noexcept;

  std::array<Nic, kMostNics> all;
  size_t count = 0;
  bool usable = true;
};

// Takes a number that follows the separator from the front of the text, if that is next.
bool take(std::string_view& text, char separator, int& number) noexcept {
  if (!text.starts_with(separator)) return false;
  const auto [end, error] = std::from_chars(text.data() + 1, text.data() + text.size(), number);
  if (error != std::errc() || number < 0) return false;
  text.remove_prefix(end - text.data());
  return true;
}

bool set_speed(Nic& nic, int gigabits) noexcept {
  constexpr std::array kLanes{1, 4, 8, 12, 2};
  constexpr std::array kGigabits{2, 4, 8, 10, 14, 25, 50, 100};
  for (size_t width = 0; width < kLanes.size(); ++width) {
    for (size_t speed = 0; speed < kGigabits.size(); ++speed) {
      if (kLanes[width] * kGigabits[speed] != gigabits) continue;
      nic.gigabits = gigabits;
      nic.width = static_cast<uint8_t>(1 << width);
      nic.speed = static_cast<uint8_t>(1 << speed);
      return true;
    }
  }
  return false;
}

// ADDRESS/PREFIX:GIGABITS[:NODE]
bool parse(std::string_view text, Nic& nic) noexcept {
  std::array<char, INET_ADDRSTRLEN> host{};
  text.remove_prefix(text.substr(0, text.find('/')).copy(host.data(), host.size() - 1));
  in_addr address{};
  int prefix = 0;
  int gigabits = 0;
  if (inet_pton(AF_INET, host.data(), &address) != 1 || !take(text, '/', prefix) || prefix < 8 ||
      prefix > 32 || !take(text, ':', gigabits)) {
    return false;
  }
  take(text, ':', nic.numa_node);
  nic.subnet = {Address::from_host(bytes_of(address), 0), static_cast<uint8_t>(prefix)};
  return text.empty() && nic.subnet.address.is_loopback() && set_speed(nic, gigabits) &&
         address.s_addr != htonl(INADDR_LOOPBACK);
}

List::List() noexcept {
  for_each_word(std::getenv("SOFTVERBS_NICS"), [this](std::string_view item) {
    usable = usable && count < all.size() && parse(item, all[count]) &&
             std::none_of(all.begin(), all.begin() + count, [&](const Nic& earlier) {
               return earlier.subnet.address == all[count].subnet.address;
             });
    count = usable ? count + 1 : 0;
  });
}

const List& list() noexcept {
  static const List chosen;
  return chosen;
}

}  // namespace

std::span<const Nic> nics() noexcept { return {list().all.data(), list().count}; }

const char* nics_problem() noexcept {
  return list().usable
             ? nullptr
             : "SOFTVERBS_NICS takes up to 8 of ADDRESS/PREFIX:GIGABITS[:NODE], each with its own "
               "loopback address other than 127.0.0.1, and a speed such as 2, 4, 8, 25 or 100";
}

const Nic* nic_of(const ibv_context* context) noexcept {
  for (size_t i = 0; i < nics().size(); ++i) {
    if (context == context_of(i + 1)) return &nics()[i];
  }
  return nullptr;
}

ibv_context* context_at(const Address& address) noexcept {
  for (size_t i = 0; i < nics().size(); ++i) {
    if (nics()[i].subnet.address.same_host(address)) return context_of(i + 1);
  }
  return context_of(0);
}

}  // namespace weft::softverbs
