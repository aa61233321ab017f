// Collectives among members that one thread drives: their results, and what they keep apart.

#include <rdma/fi_tagged.h>

#include <cmath>
#include <complex>
#include <cstring>
#include <numeric>

#include "tests/faults/team.hpp"
#include "tests/support/catch.hpp"
#include "weft/fi_ext_weft.h"

namespace weft::faults {
namespace {

void post_each_kind(Team& team, const std::vector<size_t>& indices, Collective collective) {
  for (const fi_collective_op kind : kCollectives) {
    collective.kind = kind;
    ++collective.seed;
    for (const size_t index : indices) team.post(index, collective);
  }
}

// Returns each member's result.
template <class T>
std::array<T, 3> allreduce(Team& team, fi_datatype datatype, fi_op op, std::array<T, 3> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    succeed(fi_allreduce(team[i].ep, &values[i], 1, nullptr, &values[i], nullptr,
                         fi_mc_addr(team[i].groups.back().handle), datatype, op, 0,
                         &team[i].calls.emplace_back()),
            "fi_allreduce");
  }
  team.expect_right();
  return values;
}

template <class T>
void expect_reduction(Team& team, fi_datatype datatype, fi_op op, std::array<T, 3> values,
                      T wanted) {
  expect(allreduce(team, datatype, op, values) == std::array{wanted, wanted, wanted},
         "a reduction gives what its operation says");
}

fi_weft_counters statistics_of(const Member& member) {
  fi_weft_ops_stat* ops = nullptr;
  succeed(
      fi_open_ops(&member.ep->fid, FI_WEFT_OPS_STAT, 0, reinterpret_cast<void**>(&ops), nullptr),
      "fi_open_ops");
  fi_weft_counters counters{};
  succeed(ops->read(member.ep, &counters, sizeof counters), "reading the statistics");
  return counters;
}

}  // namespace

TEST_CASE("each collective is right for every size of group and every root", "[collective]") {
  in_process([] {
    Team team(7);
    const std::vector<size_t> order{4, 0, 6, 2, 5, 1, 3};
    for (auto end = order.begin(); end++ != order.end();) {
      const std::vector<size_t> subset(order.begin(), end);
      team.join(subset);
      for (size_t root = 0; root < subset.size(); ++root)
        post_each_kind(team, subset, {.count = root % 4, .root = root, .in_place = root % 2 != 0});
      post_each_kind(team, subset, {.count = 3});
      team.expect_right();
    }
  });
}

TEST_CASE("large collectives are right, also in place", "[collective]") {
  const bool in_place = GENERATE(false, true);
  in_process([in_place] {
    Team team(3);
    team.join({2, 0, 1});
    post_each_kind(team, {0, 1, 2}, {.count = kLargeCount, .root = 1, .in_place = in_place});
    team.expect_right();
  });
}

TEST_CASE("a root reaches more members than it sends to at once", "[collective]") {
  in_process([] {
    std::vector<size_t> all(19);
    std::iota(all.begin(), all.end(), 0);
    Team team(all.size());
    team.join(all);
    for (const fi_collective_op kind : {FI_SCATTER, FI_GATHER}) {
      for (const size_t index : all) team.post(index, {kind, 2, 5});
    }
    team.expect_right();
  });
}

TEST_CASE("reductions follow their operation and datatype", "[collective]") {
  in_process([] {
    using Complex = std::complex<float>;
    Team team(3);
    team.join({0, 1, 2});
    expect_reduction<int8_t>(team, FI_INT8, FI_MIN, {5, -7, 3}, -7);
    expect_reduction<uint8_t>(team, FI_UINT8, FI_MAX, {5, 3, 200}, 200);
    expect_reduction<int16_t>(team, FI_INT16, FI_PROD, {5, -7, 3}, -105);
    expect_reduction<int32_t>(team, FI_INT32, FI_LOR, {0, 0, 4}, 1);
    expect_reduction<int32_t>(team, FI_INT32, FI_LAND, {1, 2, 4}, 1);
    expect_reduction<int32_t>(team, FI_INT32, FI_LXOR, {0, 2, 4}, 0);
    expect_reduction<uint64_t>(team, FI_UINT64, FI_BOR, {1, 3, 8}, 11);
    expect_reduction<uint64_t>(team, FI_UINT64, FI_BAND, {7, 14, 30}, 6);
    expect_reduction<uint64_t>(team, FI_UINT64, FI_BXOR, {1, 3, 8}, 10);
    expect_reduction<double>(team, FI_DOUBLE, FI_SUM, {0.5, 0.25, 4}, 4.75);
    expect_reduction<long double>(team, FI_LONG_DOUBLE, FI_MAX, {0.5, 9, 4}, 9);
    expect_reduction<Complex>(team, FI_FLOAT_COMPLEX, FI_PROD, {{{0, 1}, {0, 2}, {3, 1}}},
                              {-6, -2});
    const std::array zeros = allreduce<double>(team, FI_DOUBLE, FI_MIN, {0.0, -0.0, 1});
    expect(std::signbit(zeros[0]) == std::signbit(zeros[1]), "all members get the same bits");
  });
}

TEST_CASE("a barrier and a join wait for the last member", "[collective]") {
  in_process([] {
    const std::vector<size_t> all{0, 1, 2, 3, 4};
    Team team(all.size());
    for (size_t index = 1; index < all.size(); ++index) team[index].join(team.names(all));
    team.drive_a_while();
    for (size_t index = 1; index < all.size(); ++index)
      expect(team[index].groups[0].join_error == -1, "a join waits");
    team[0].join(team.names(all));
    team.wait();
    for (const size_t index : all) team.post(index, {FI_ALLTOALL});  // connects them all
    team.expect_right();
    for (size_t index = 1; index < all.size(); ++index) team.post(index, {FI_BARRIER});
    team.drive_a_while();
    for (size_t index = 1; index < all.size(); ++index)
      expect(!team[index].calls[0].ended, "a barrier waits");
    const Call& last = team.post(0, {FI_BARRIER});
    team.wait();
    expect(last.entry.flags == FI_COLLECTIVE, "its entry has FI_COLLECTIVE");
    team.expect_right();
  });
}

TEST_CASE("groups run at once, whatever the order of their calls", "[collective]") {
  in_process([] {
    Team team(4);
    for (size_t index = 0; index < 4; ++index) {
      for (int twin = 0; twin < 2; ++twin) team[index].join(team.names({0, 1, 2, 3}));
      if (index != 0) team[index].join(team.names({3, 1, 2}));
    }
    team.wait();
    for (size_t index = 0; index < 4; ++index) {
      const size_t groups = team[index].groups.size();
      for (size_t turn = 0; turn < groups; ++turn) {
        const size_t number = (index + turn) % groups;
        for (uint32_t call = 0; call < 40; ++call) {
          team[index].post(team[index].groups[number],
                           {kCollectives[call % 9], call % 10 == 3 ? size_t{9000} : 2, call % 3,
                            static_cast<uint32_t>(100 * number + call)});
        }
      }
    }
    team.expect_right();
  });
}

TEST_CASE("collectives never meet the application's receives, probes or counts", "[collective]") {
  in_process([] {
    std::array<Call, 2> receives;
    std::array<uint64_t, 2> buffers{};
    Team team(2);
    Member& watcher = team[1];
    fi_cntr_attr attr{};
    auto* counter = watcher.objects.open<fid_cntr>("fi_cntr_open", [&](auto out) {
      return fi_cntr_open(watcher.domain, &attr, out, nullptr);
    });
    std::swap(watcher.objects.all.back(), *(watcher.objects.all.end() - 2));  // to close it last
    succeed(fi_ep_bind(watcher.ep, &counter->fid, FI_SEND | FI_RECV), "binding the counter");
    succeed(fi_recv(watcher.ep, &buffers[0], 8, nullptr, FI_ADDR_UNSPEC, &receives[0]), "fi_recv");
    team.join({0, 1});

    // The broadcast waits at the watcher, as it was sent before a message that has arrived.
    const Call& early = team.post(0, {FI_BROADCAST});
    await("the root's part ends", [&] { return team.drive(), early.ended; });
    succeed(fi_inject(team[0].ep, "message", 8, team[0].address_of(watcher.name)), "fi_inject");
    await("the message arrives", [&] { return team.drive(), receives[0].ended; });
    expect(std::memcmp(buffers.data(), "message", 8) == 0, "a receive takes only a message");
    Call peek;
    const fi_msg_tagged any{.addr = FI_ADDR_UNSPEC, .ignore = UINT64_MAX, .context = &peek};
    succeed(fi_trecvmsg(watcher.ep, &any, FI_PEEK | FI_COMPLETION), "fi_trecvmsg");
    await("the peek ends", [&] { return team.drive(), peek.ended; });
    expect(peek.entry.err == FI_ENOMSG, "a peek finds nothing");
    team.post(1, {FI_BROADCAST});

    receives[0] = {};
    succeed(fi_recv(watcher.ep, &buffers[0], 8, nullptr, FI_ADDR_UNSPEC, &receives[0]), "fi_recv");
    succeed(
        fi_trecv(watcher.ep, &buffers[1], 8, nullptr, FI_ADDR_UNSPEC, 0, UINT64_MAX, &receives[1]),
        "fi_trecv");
    for (const size_t count : {size_t{1}, kLargeCount})
      post_each_kind(team, {0, 1}, {.count = count});
    team.expect_right();
    expect(!receives[0].ended && !receives[1].ended, "receives of anything stay posted");
    expect(fi_cntr_read(counter) == 1 && fi_cntr_readerr(counter) == 0, "one message is counted");
    const fi_weft_counters seen = statistics_of(watcher);
    expect(seen.received_eager.messages == 1 && seen.received_rendezvous.messages == 0 &&
               seen.sent_eager.messages + seen.sent_rendezvous.messages == 0,
           "the statistics have that message alone");
  });
}

TEST_CASE("calls that do not agree fail, and leave the group usable", "[collective]") {
  const Collective odd = GENERATE(Collective{FI_BROADCAST, 2},
                                  Collective{FI_BROADCAST, kLargeCount}, Collective{FI_SCATTER, 1});
  const std::string log = in_process([odd] {
    Team team(2);
    team.join({0, 1});
    team.post(0, odd);
    const Call& other = team.post(1, {FI_BROADCAST, 1});
    team.wait();
    expect(other.entry.err == FI_EINVAL, "the receiver's call fails");
    team[1].calls.clear();
    post_each_kind(team, {0, 1}, {});
    team.expect_right();
  });
  CHECK_THAT(log, Catch::Matchers::Matches("[^]* has called (another c|a collective with)[^]*"));
}

TEST_CASE("a large buffer that is not mapped fails at both ends", "[collective]") {
  in_process(
      [] {
        void* const nowhere = reinterpret_cast<void*>(4096);
        Team team(2);
        team.join({0, 1});
        const Group& group = team[0].groups[0];
        succeed(fi_broadcast(team[0].ep, nowhere, kLargeCount, nullptr, fi_mc_addr(group.handle),
                             group.addresses[0], FI_UINT32, 0, &team[0].calls.emplace_back()),
                "fi_broadcast");
        team.post(1, {FI_BROADCAST, kLargeCount});
        team.wait();
        expect(team[0].calls[0].entry.err != 0 && team[1].calls[0].entry.err == FI_EREMOTEIO,
               "both calls fail");
        for (Member& member : team.members) member.calls.clear();
        post_each_kind(team, {0, 1}, {});
        team.expect_right();
      },
      {"FI_WEFT_PIPELINE_SIZE=1"});
}

TEST_CASE("an endpoint on a shared receive context has collectives too", "[collective]") {
  in_process([] {
    Team team(2);
    Member& member = team[0];
    auto* shared = member.objects.open<fid_ep>("fi_srx_context", [&](auto out) {
      return fi_srx_context(member.domain, nullptr, out, nullptr);
    });
    fid_ep* sharer = member.open_endpoint();
    succeed(fi_ep_bind(sharer, &shared->fid, 0), "binding the shared context");
    member.enable(sharer);
    team.join({0, 1});
    for (const size_t count : {size_t{1}, kLargeCount})
      post_each_kind(team, {0, 1}, {.count = count});
    team.expect_right();
  });
}

TEST_CASE("a root runs only so far ahead of the others", "[collective]") {
  in_process([] {
    Team team(2);
    team.join({0, 1});
    const Group& group = team[0].groups[0];
    for (uint32_t seed = 0; seed < 31 + 1024; ++seed) {
      team.post(0, {FI_BROADCAST, 1, 0, seed});
      if (seed == 30) team.wait();
    }
    team.drive_a_while();
    expect(!team[0].calls[31].ended, "the 32nd call waits for the other member");
    expect(fi_barrier(team[0].ep, fi_mc_addr(group.handle), nullptr) == -FI_EAGAIN,
           "a group takes 1024 calls");
    for (uint32_t seed = 0; seed < 31 + 1024; ++seed) {
      team.post(1, {FI_BROADCAST, 1, 0, seed});
      if (seed == 30) await("those calls end", [&] { return team[0].drive(), team[1].drive(); });
    }
    team.expect_right();
  });
}

TEST_CASE("a member that floods another with collectives is cut off", "[collective]") {
  const std::string log = in_process(
      [] {
        std::vector<std::byte> data(8000);
        Team team(2);
        for (int group = 0; group < 300; ++group) team.join({0, 1});
        for (const Group& group : team[0].groups) {
          for (int i = 0; i < 31; ++i) {
            succeed(fi_broadcast(team[0].ep, data.data(), data.size(), nullptr,
                                 fi_mc_addr(group.handle), group.addresses[0], FI_UINT8, 0,
                                 &team[0].calls.emplace_back()),
                    "fi_broadcast");
          }
          team.wait();
          team[0].calls.clear();
        }
      },
      {"FI_WEFT_UNEXPECTED_MEGABYTES=1"});
  CHECK(log.find("more messages of collectives than") != log.npos);
}

TEST_CASE("a progress thread completes joins and collectives for a sleeper", "[collective][auto]") {
  in_process([] {
    const auto automatic = [](fi_info& hints) {
      hints.domain_attr->data_progress = FI_PROGRESS_AUTO;
    };
    constexpr int kTimeout = Milliseconds(kPatience).count();
    Team team(0);
    for (int i = 0; i < 3; ++i)
      team.members.emplace_back(find_collective_info(FI_COLLECTIVE, automatic));
    for (Member& member : team.members) member.join(team.names({0, 1, 2}));
    for (Member& member : team.members) {
      uint32_t type = 0;
      fi_eq_entry event{};
      expect(fi_eq_sread(member.eq, &type, &event, sizeof event, kTimeout, FI_PEEK) > 0,
             "a join completes without a poll");
    }
    team.wait();
    for (const size_t count : {size_t{1}, kLargeCount}) {
      for (size_t index = 0; index < 3; ++index) team.post(index, {FI_ALLREDUCE, count});
      for (Member& member : team.members) {
        Call& call = member.calls.back();
        call.ended = fi_cq_sread(member.cq, &call.entry, 1, nullptr, kTimeout) == 1;
        expect(call.is_right(), "a sleeper is woken with its result");
      }
    }
  });
}

}  // namespace weft::faults
