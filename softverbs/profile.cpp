#include "softverbs/profile.hpp"

#include <cstdlib>
#include <string_view>

#include "softverbs/faults.hpp"
#include "softverbs/nics.hpp"
#include "util/words.hpp"

namespace weft::softverbs {
namespace {

void play_iwarp(Profile& profile) noexcept {
  profile.max_inline = 48;
  profile.max_read_sges = 1;
  profile.iwarp = profile.ethernet = profile.poisons_errors = profile.has_quirks = true;
  profile.atomics = profile.immediates = profile.datagrams = profile.windows = false;
  profile.dmabufs = false;
}

void play_vendor(Profile& profile, uint32_t vendor_id, uint32_t part_id) noexcept {
  profile.vendor_id = vendor_id;
  profile.part_id = part_id;
  profile.poisons_errors = profile.has_quirks = profile.prices_registration = true;
}

// ConnectX-6, on InfiniBand.
void play_mlx5(Profile& profile) noexcept {
  play_vendor(profile, 0x02c9, 4123);
  profile.largest_window = uint64_t{1} << 31;
  profile.queues_of_blocks = profile.established_late = true;
}

// BCM57508, with the defects of all releases of its driver at once.
void play_bnxt_re(Profile& profile) noexcept {
  play_vendor(profile, 0x14e4, 0x1750);
  profile.max_work_requests = 4351;
  profile.max_cq_entries = (1U << 20) - 1;
  profile.max_sges = profile.max_read_sges = 6;
  profile.max_inline = 96;
  profile.windows = profile.thread_domains = false;
  profile.ethernet = profile.claims_windows = profile.garbles_inline_data = true;
  profile.repeats_length = profile.adds_swap_operand = profile.vlan_in_length = true;
  profile.blames_oldest = profile.dies_on_srq_flush = true;
}

// E810, likewise. It is on RoCE unless `iwarp` follows.
void play_irdma(Profile& profile) noexcept {
  play_vendor(profile, 0x8086, 0x1592);
  profile.max_work_requests = 4063;
  profile.max_cq_entries = (1U << 20) - 2;
  profile.max_inline = 101;
  profile.max_message = INT32_MAX;
  profile.shared_receives = profile.windows = profile.thread_domains = profile.atomics = false;
  profile.ethernet = profile.inlines_first_element = profile.reads_absent_element = true;
  profile.hides_write_immediate = profile.blames_oldest = profile.echoes_request = true;
}

// T6.
void play_cxgb4(Profile& profile) noexcept {
  play_iwarp(profile);
  play_vendor(profile, 0x1425, 0x6401);
  profile.max_work_requests = 8189;
  profile.max_cq_entries = 65518;
  profile.max_sges = 4;
  profile.max_inline = 280;
  profile.max_message = UINT32_MAX;
  profile.thread_domains = false;
  profile.checks_empty_write = true;
}

bool apply(Profile& profile, std::string_view name) noexcept {
  if (name == "infiniband") {
    profile.max_inline = 220;
    profile.poisons_errors = profile.established_late = true;
  } else if (name == "iwarp") {
    play_iwarp(profile);
  } else if (name == "mlx5") {
    play_mlx5(profile);
  } else if (name == "bnxt_re") {
    play_bnxt_re(profile);
  } else if (name == "irdma") {
    play_irdma(profile);
  } else if (name == "cxgb4") {
    play_cxgb4(profile);
  } else if (name == "minimal") {
    profile.max_work_requests = 128;
    profile.max_cq_entries = 1024;
    profile.max_sges = profile.max_read_sges = 2;
    profile.max_inline = 0;
    profile.max_message = 1U << 20;
    profile.shared_receives = profile.windows = profile.dmabufs = false;
  } else if (name == "late") {
    profile.works_late = true;
  } else {
    return false;
  }
  return true;
}

Profile read_profile() noexcept {
  Profile profile{.problem = nics_problem() != nullptr ? nics_problem() : faults_problem()};
  for_each_word(std::getenv("SOFTVERBS_PROFILE"), [&](std::string_view name) {
    if (!apply(profile, name)) {
      profile.problem =
          "SOFTVERBS_PROFILE takes infiniband, iwarp, minimal, late, mlx5, bnxt_re, irdma and "
          "cxgb4";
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
