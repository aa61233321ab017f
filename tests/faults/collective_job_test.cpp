// Collectives among processes, some of which die, fall silent or lose their connections.

#include <cstring>

#include "tests/faults/team.hpp"
#include "tests/support/catch.hpp"
#include "util/backoff.hpp"
#include "weft/fi_ext_weft.h"

namespace weft::faults {
namespace {

// Each process of a job has its own, which its last call destroys.
std::optional<Member> own_member;

// Processes with a member each. Between calls they make no progress.
class Job {
 public:
  // The last process gets `last` too.
  explicit Job(size_t size, const Environment& common = {}, const Environment& last = {}) {
    for (size_t rank = 0; rank < size; ++rank) {
      Environment environment = common;
      if (rank + 1 == size) environment.insert(environment.end(), last.begin(), last.end());
      names_[count_++] = processes.emplace_back(environment).call([](Resident& /*resident*/) {
        return own_member.emplace().name;
      });
    }
  }

  // All processes that are left run `body` at once.
  template <class Fn>
  void each(Fn body) {
    start(body);
    for (Process& process : processes) process.finish();
  }
  template <class Fn>
  void start(Fn body) {
    for (Process& process : processes)
      process.start([body](Resident& /*resident*/) { body(*own_member); });
  }
  void join(bool succeeds = true) {
    each([names = names_, count = count_, succeeds](Member& member) {
      const Group& group = member.join({names.data(), count});
      wait(member);
      expect((group.join_error == 0) == succeeds, "a join succeeds unless a member is gone");
    });
  }
  void kill_last() {
    processes.back().kill();
    processes.pop_back();
  }
  // Later joins leave out those that were killed.
  void shrink() { count_ = processes.size(); }
  void close() {
    each([](Member& /*member*/) { own_member.reset(); });
  }

  static void wait(Member& member) {
    await("every call and join ends", [&] { return member.drive(); });
  }

  std::deque<Process> processes;

 private:
  std::array<Address, 8> names_;
  size_t count_ = 0;
};

void run_each_kind(Member& member) {
  const Group& group = member.groups.back();
  uint32_t seed = 0;
  for (const size_t count : {size_t{3}, kLargeCount}) {
    for (const fi_collective_op kind : kCollectives) {
      ++seed;
      const Call& call = member.post(group, {kind, count, seed % group.addresses.size(), seed});
      Job::wait(member);
      expect(call.is_right(), "a result is right");
    }
  }
}

// Sends to itself until its device has fallen silent.
void use_up_requests(Member& member) {
  const fi_addr_t self = member.address_of(member.name);
  await("a send fails", [&] {
    Call& send = member.calls.emplace_back();
    const fi_msg message{.addr = self, .context = &send};
    succeed(fi_sendmsg(member.ep, &message, FI_TRANSMIT_COMPLETE | FI_COMPLETION), "fi_sendmsg");
    Job::wait(member);
    return send.entry.err != 0;
  });
}

void expect_all_failed(Member& member) {
  Job::wait(member);
  for (const Call& call : member.calls)
    expect(call.entry.err != 0 && call.entry.flags == FI_COLLECTIVE, "a call has an error entry");
  member.calls.clear();
}

}  // namespace

TEST_CASE("processes run each collective, and close as soon as they are done", "[collective]") {
  Job job(GENERATE(3, 5));
  job.join();
  job.each([](Member& member) {
    run_each_kind(member);
    own_member.reset();
  });
}

TEST_CASE("collectives go on while idle associations are closed", "[collective]") {
  Job job(5, {"FI_WEFT_CONNECTIONS=1"});
  job.join();
  job.each([](Member& member) {
    run_each_kind(member);
    own_member.reset();
  });
}

TEST_CASE("a member's death fails what depends on it, and the rest can go on", "[collective]") {
  const size_t count = GENERATE(size_t{1}, kLargeCount);
  const bool dies_first = GENERATE(false, true);
  Job job(5);
  job.join();
  if (dies_first) job.kill_last();
  job.each([count](Member& member) {
    const Group& group = member.groups.back();
    if (group.rank == 4) return;
    for (const fi_collective_op kind : {FI_BROADCAST, FI_SCATTER, FI_ALLREDUCE, FI_BARRIER,
                                        FI_ALLGATHER, FI_ALLTOALL, FI_REDUCE_SCATTER})
      member.post(group, {kind, count, 4});
  });
  if (!dies_first) job.kill_last();
  job.each(expect_all_failed);
  job.join(false);
  job.shrink();
  job.join();
  job.each([](Member& member) {
    const Call& call = member.post(member.groups.back(), {});
    Job::wait(member);
    expect(call.is_right(), "the survivors' group works");
  });
  job.close();
}

// The join has connected the last member to the first alone.
TEST_CASE("the death of a root is noticed by members that never met it", "[collective]") {
  Job job(5);
  job.join();
  job.kill_last();
  job.each([](Member& member) {
    member.post(member.groups.back(), {FI_SCATTER, 1, 4});
    expect_all_failed(member);
  });
  job.close();
}

TEST_CASE("a member that dies with its large message offered gives an error", "[collective]") {
  Job job(2);
  job.join();
  job.processes[1].call([](Resident& /*resident*/) {
    own_member->post(own_member->groups.back(), {FI_BROADCAST, kLargeCount, 1});
  });
  job.kill_last();
  job.join(false);
  job.each([](Member& member) {
    member.post(member.groups.front(), {FI_BROADCAST, kLargeCount, 1});
    expect_all_failed(member);
  });
  job.close();
}

TEST_CASE("a join is not answered by what a member sent before it restarted", "[collective]") {
  in_process([] {
    Team team(2);
    const std::vector<Address> names = team.names({0, 1});
    const auto await_connections = [&](uint64_t count) {
      await("the first member's connections", [&] {
        fi_weft_ops_stat* ops = nullptr;
        fi_weft_counters counters{};
        succeed(fi_open_ops(&team[0].ep->fid, FI_WEFT_OPS_STAT, 0, reinterpret_cast<void**>(&ops),
                            nullptr),
                "fi_open_ops");
        team.drive();
        return ops->read(team[0].ep, &counters, sizeof counters) == 0 &&
               counters.connections == count;
      });
    };
    team[1].join(names);
    await_connections(1);
    team.drive_a_while();
    team.members.pop_back();
    await_connections(0);
    OwnedInfo same = find_collective_info(Member::kCaps);
    std::memcpy(same->src_addr, names[1].data(), names[1].size());
    team.members.emplace_back(std::move(same));
    team.join({0, 1});
    for (const size_t member : {0, 1}) team.post(member, {});
    team.expect_right();
  });
}

TEST_CASE("a large message for a group that its receiver has closed fails", "[collective]") {
  const bool closes_first = GENERATE(false, true);
  in_process([closes_first] {
    Team team(2);
    team.join({0, 1});
    const auto leave = [&] { team[1].objects.close(&team[1].groups.back().handle->fid); };
    if (closes_first) leave();
    const Call& call = team.post(0, {FI_BROADCAST, 1 << 18, 0});
    team.drive_a_while();
    if (!closes_first) leave();
    team.wait();
    expect(call.entry.err == FI_EREMOTEIO, "the root hears that its message was not taken");
  });
}

// The survivor first idles until its own sends are confirmed, so that only its wait is left to
// keep the connection under watch.
TEST_CASE("a silent member is found by one that only waits for it", "[collective][verbs]") {
  Job job(2, {"FI_WEFT_PEER_TIMEOUT=3", "FI_WEFT_LINGER=0"}, {"SOFTVERBS_FAULTS=silence=100"});
  job.join();
  job.each([](Member& member) {
    poll_until(Deadline(1800ms), [&] { return !member.drive(); });
    const Group& group = member.groups.back();
    if (group.rank == 1) return use_up_requests(member);
    member.post(group, {FI_BROADCAST, 1, 1});
    expect_all_failed(member);
  });
  job.kill_last();
  job.close();
}

// Around the 22nd request, the first large message has weft try windows on queue pairs of its own.
TEST_CASE("collectives survive a broken connection", "[collective][verbs]") {
  const int request = GENERATE(6, 45, 56, 67);
  Job job(3, {}, {"SOFTVERBS_FAULTS=qp_error=" + std::to_string(request)});
  job.join();
  job.each([](Member& member) {
    for (int round = 0; round < 4; ++round) run_each_kind(member);
    own_member.reset();
  });
  CHECK(job.processes.back().count_in_log("reconnected") != 0);
}

}  // namespace weft::faults
