#include "prov/verbs/memory/mappings.hpp"

#include <cinttypes>
#include <cstdio>
#include <memory>
#include <string_view>

namespace weft::verbs {
namespace {

constexpr std::chrono::seconds kAnswerLifetime{1};

struct MapLine {
  Range range;
  bool watchable = false;
};

// A path may be longer than any buffer, so the rest of the line is skipped.
bool read_mapping(FILE* maps, MapLine& mapping) noexcept {
  std::array<char, 5> rights{};
  std::array<char, 128> rest{};
  uint64_t inode = 0;
  // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers
  if (std::fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %" SCNu64 "%127[^\n]%*[^\n]",
                  &mapping.range.start, &mapping.range.end, rights.data(), &inode,
                  rest.data()) < 4) {
    return false;
  }
  std::string_view name = rest.data();
  name.remove_prefix(std::min(name.find_first_not_of(' '), name.size()));
  const bool plain =
      name.empty() || name == "[heap]" || name == "[stack]" || name.starts_with("[anon:");
  mapping.watchable = plain && inode == 0 && rights[3] == 'p';
  return true;
}

}  // namespace

Range Mappings::run_around(const Range& range) {
  for (const Answer& known : answers_) {
    const bool applies =
        known.watchable ? known.extent.covers(range) : known.extent.overlaps(range);
    if (applies && !known.expiry.passed()) return known.watchable ? known.extent : Range();
  }
  const Answer& answer = answers_[next_++ % answers_.size()] = ask_kernel(range);
  return answer.watchable ? answer.extent : Range();
}

void Mappings::forget(const Range& range) noexcept {
  for (Answer& known : answers_) {
    if (known.extent.overlaps(range)) known = {};
  }
}

// A refusal names the mapping that is in the way.
Mappings::Answer Mappings::ask_kernel(const Range& range) {
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(std::fopen("/proc/self/maps", "re"),
                                                   std::fclose);
  if (!maps) return {{0, UINTPTR_MAX}, false, Deadline(kAnswerLifetime)};
  Range run;
  for (MapLine next; read_mapping(maps.get(), next);) {
    if (!next.watchable && next.range.overlaps(range))
      return {next.range, false, Deadline(kAnswerLifetime)};
    if (next.watchable && next.range.start <= run.end) {
      run.end = next.range.end;
    } else if (next.range.start >= range.end) {
      break;
    } else {
      run = next.watchable ? next.range : Range();
    }
  }
  return run.covers(range) ? Answer{run, true, Deadline(kAnswerLifetime)} : Answer();
}

}  // namespace weft::verbs
