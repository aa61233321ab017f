#include "prov/verbs/driver_defects.hpp"

#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace weft::verbs {
namespace {

constexpr uint32_t kBroadcom = 0x14e4;
constexpr uint32_t kIntel = 0x8086;
constexpr unsigned kNever = UINT_MAX;

// Whether the release has a defect that came with `first`. `mended_in` has the minor number that
// mends it for each major number from there on, and later ones never had it.
bool has_defect(std::optional<Release> release, unsigned first,
                std::initializer_list<unsigned> mended_in) noexcept {
  if (!release) return true;
  const unsigned index = release->major - first;
  return index < mended_in.size() && release->minor < mended_in.begin()[index];
}

bool is_before(std::optional<Release> release, unsigned major) noexcept {
  return release && release->major < major;
}

}  // namespace

std::optional<Release> Release::of_library(std::string_view file) noexcept {
  std::array<char, NAME_MAX + 1> name{};
  file.substr(file.rfind('/') + 1).copy(name.data(), NAME_MAX);
  Release release{};
  const int fields =  // NOLINTNEXTLINE(cert-err34-c)
      std::sscanf(name.data(), "libibverbs.so.1.%*u.%4u.%4u", &release.major, &release.minor);
  return fields == 2 ? std::optional(release) : std::nullopt;
}

std::optional<Release> Release::loaded() noexcept {
  Dl_info library{};
  std::array<char, PATH_MAX> file{};
  const bool found = dladdr(reinterpret_cast<void*>(&ibv_wc_status_str), &library) != 0 &&
                     realpath(library.dli_fname, file.data()) != nullptr;
  return found ? of_library(file.data()) : std::nullopt;
}

DriverDefects DriverDefects::of(uint32_t vendor, std::optional<Release> release) noexcept {
  if (vendor == kIntel) {
    return {.immediates = has_defect(release, 44,
                                     {12, kNever, kNever, kNever, kNever, kNever, kNever, kNever})};
  }
  if (vendor != kBroadcom) return {};
  return {.shared_receives = is_before(release, 50) ||
                             has_defect(release, 50, {7, 7, 6, 6, 5, 4, 4, 3, 2, 2, 2, 1, 1, 1}),
          .inline_data = has_defect(release, 47, {6, 5, 5, 4, 4, 3, 3, 2, 1, 1}),
          .atomics = is_before(release, 44) || has_defect(release, 44, {3, 2, 1}),
          .retransmission = release && has_defect(release, 50, {1, 1})};
}

}  // namespace weft::verbs
