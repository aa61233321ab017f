#include "softverbs/profile.hpp"

#include <cstdlib>
#include <string_view>

#include "softverbs/faults.hpp"
#include "util/words.hpp"

namespace weft::softverbs {
namespace {

bool apply(Profile& profile, std::string_view name) noexcept {
  if (name == "infiniband") {
    profile.max_inline = 220;
    profile.poisons_errors = profile.established_late = true;
  } else if (name == "iwarp") {
    profile.max_inline = 48;
    profile.iwarp = profile.poisons_errors = true;
    profile.atomics = profile.immediates = profile.datagrams = false;
  } else if (name == "minimal") {
    profile.max_work_requests = 128;
    profile.max_cq_entries = 1024;
    profile.max_sges = 2;
    profile.max_inline = 0;
    profile.max_message = 1U << 20;
    profile.shared_receives = profile.windows = false;
  } else if (name == "late") {
    profile.works_late = true;
  } else {
    return false;
  }
  return true;
}

Profile read_profile() noexcept {
  Profile profile{.problem = faults_problem()};
  for_each_word(std::getenv("SOFTVERBS_PROFILE"), [&](std::string_view name) {
    if (!apply(profile, name)) {
      profile.problem = "SOFTVERBS_PROFILE takes infiniband, iwarp, minimal and late";
    }
  });
  return profile;
}

}  // namespace

const Profile& profile() noexcept {
  static const Profile chosen = read_profile();
  return chosen;
}

}  // namespace weft::softverbs
