// The calls around collectives: discovery, AV sets, bad arguments, and closing.

#include "tests/faults/team.hpp"
#include "tests/support/catch.hpp"

namespace weft::faults {
namespace {

// Which of the first addresses a set has, found by removing each, which empties it.
std::vector<fi_addr_t> take_members(fid_av_set* set) {
  std::vector<fi_addr_t> members;
  for (fi_addr_t address = 0; address < 10; ++address) {
    if (fi_av_set_remove(set, address) == 0) members.push_back(address);
  }
  return members;
}

int try_join(fid_ep* ep, const fid_av_set* set, uint64_t flags = 0) {
  fid_mc* handle = nullptr;
  return fi_join_collective(ep, FI_ADDR_NOTAVAIL, set, flags, &handle, nullptr);
}

void expect_words(const std::string& log, std::initializer_list<const char*> causes) {
  for (const char* cause : causes) {
    CAPTURE(cause, log);
    CHECK(log.find(cause) != log.npos);
  }
}

}  // namespace

TEST_CASE("FI_COLLECTIVE is granted only on request, and only where it works", "[collective]") {
  in_process([] {
    for (const uint64_t caps : {uint64_t{0}, uint64_t{FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC}}) {
      const OwnedInfo info = find_collective_info(caps);
      expect(((info->caps | info->tx_attr->caps | info->rx_attr->caps) & FI_COLLECTIVE) == 0,
             "it is not given unasked");
    }
    const OwnedInfo alone = find_collective_info(FI_COLLECTIVE);
    expect((alone->caps & (FI_COLLECTIVE | FI_MSG | FI_RMA)) == FI_COLLECTIVE, "it comes alone");
    for (const fi_ep_type type : {FI_EP_MSG, FI_EP_DGRAM}) {
      expect(!find_collective_info(FI_COLLECTIVE,
                                   [type](fi_info& hints) { hints.ep_attr->type = type; }),
             "only RDM has it");
    }
    expect(!find_collective_info(FI_COLLECTIVE, [](fi_info& to) { to.ep_attr->rx_ctx_cnt = 2; }),
           "it is not offered with several contexts");
    const Member member;
    fid_ep* scalable = nullptr;
    expect(fi_scalable_ep(member.domain, member.info.get(), &scalable, nullptr) == -FI_ENOSYS,
           "a scalable endpoint cannot have it");
    Member plain(find_collective_info(FI_MSG));
    expect(try_join(plain.ep, plain.open_set({&plain.name, 1})) == -FI_ENOSYS &&
               fi_barrier(plain.ep, 0, nullptr) == -FI_ENOSYS,
           "an endpoint without it has no such calls");
  });
}

TEST_CASE("fi_query_collective says what can be called", "[collective]") {
  in_process([] {
    const Member member;
    const auto query = [&](fi_collective_op kind, fi_collective_attr attr, uint64_t flags = 0) {
      return fi_query_collective(member.domain, kind, &attr, flags);
    };
    for (const fi_collective_op kind : kCollectives) {
      fi_collective_attr attr{.op = FI_SUM, .datatype = FI_DOUBLE};
      succeed(fi_query_collective(member.domain, kind, &attr, 0), "fi_query_collective");
      expect(attr.max_members == 1 << 24, "it gives the most members");
      expect(kind == FI_BARRIER ||
                 (attr.datatype_attr.size == 8 && attr.datatype_attr.count == size_t{1} << 36),
             "it gives the element's size and the largest count");
    }
    expect(query(FI_BARRIER, {FI_NOOP, FI_VOID}) == 0 && query(FI_GATHER, {FI_NOOP, FI_INT8}) == 0,
           "only a reduction needs an operation");
    for (const fi_collective_attr& attr :
         std::initializer_list<fi_collective_attr>{{FI_NOOP, FI_INT8},
                                                   {FI_ATOMIC_WRITE, FI_INT8},
                                                   {FI_BOR, FI_FLOAT},
                                                   {FI_MIN, FI_FLOAT_COMPLEX},
                                                   {FI_SUM, FI_VOID}})
      expect(query(FI_REDUCE, attr) == -FI_EOPNOTSUPP, "what is no reduction is refused");
    expect(query(static_cast<fi_collective_op>(FI_GATHER + 1), {}) == -FI_EOPNOTSUPP &&
               query(FI_BARRIER, {.mode = 1}) == -FI_EINVAL &&
               query(FI_BARRIER, {}, FI_TAGGED) == -FI_EBADFLAGS &&
               fi_query_collective(member.domain, FI_BARRIER, nullptr, 0) == -FI_EINVAL,
           "bad arguments are refused");
  });
}

TEST_CASE("AV sets hold what fi_av_set(3) says", "[collective]") {
  const std::string log = in_process([] {
    using Addresses = std::vector<fi_addr_t>;
    Member member;
    Member other;
    for (uint16_t port = 1; port <= 8; ++port) member.address_of(with_host("127.0.0.1", port));
    fi_addr_t removed = 5;
    succeed(fi_av_remove(member.av, &removed, 1, 0), "fi_av_remove");
    const auto range = [&](fi_addr_t first, fi_addr_t last, uint64_t stride) {
      return member.open_set({0, first, last, stride});
    };
    expect(take_members(range(1, 100, 2)) == Addresses{1, 3, 7} &&
               take_members(range(2, 4, UINT64_MAX)) == Addresses{2} &&
               take_members(member.open_set({.flags = FI_UNIVERSE | FI_BARRIER_SET})) ==
                   Addresses{0, 1, 2, 3, 4, 6, 7},
           "a set starts with the valid addresses of its range");
    const auto after = [&](auto change) {
      fid_av_set* set = range(0, 3, 1);
      succeed(change(set, range(0, 6, 2)), "combining sets");
      return take_members(set);
    };
    expect(after(fi_av_set_union) == Addresses{0, 1, 2, 3, 4, 6} &&
               after(fi_av_set_intersect) == Addresses{0, 2} &&
               after(fi_av_set_diff) == Addresses{1, 3},
           "sets combine");
    fid_av_set* set = range(0, 3, 1);
    for (const fi_addr_t address : {fi_addr_t{2}, removed, fi_addr_t{8}, FI_ADDR_NOTAVAIL})
      expect(fi_av_set_insert(set, address) == -FI_EINVAL, "a bad insertion is refused");
    expect(fi_av_set_union(set, other.open_set()) == -FI_EINVAL &&
               fi_av_set_diff(set, nullptr) == -FI_EINVAL &&
               fi_av_set_addr(set, nullptr) == -FI_EINVAL,
           "bad arguments are refused");
    expect(fi_av_set_diff(set, set) == 0 && take_members(set).empty(),
           "a set less itself is empty");
    const auto refusal = [&](fi_av_set_attr attr) {
      return -fi_av_set(member.av, &attr, &set, {});
    };
    expect(refusal({0, 0, 3, 0}) == FI_EINVAL && refusal({0, 3, 2, 1}) == FI_EINVAL &&
               refusal({0, 0, FI_ADDR_NOTAVAIL, 1}) == FI_EINVAL &&
               refusal({3, 0, 3, 1}) == FI_EINVAL && refusal({0, 0, 3, 1, 4}) == FI_EOPNOTSUPP &&
               refusal({.stride = 1, .flags = FI_SEND}) == FI_EBADFLAGS,
           "bad attributes are refused");
  });
  expect_words(log,
               {"already in the set", "8 is not in the AV", "different AVs", "needs a stride"});
}

// The join completes only if both have the same members in the same order.
TEST_CASE("AV sets keep their order", "[collective]") {
  in_process([] {
    Team team(4);
    Member& member = team[0];
    fid_av_set* set = member.open_set(team.names({2, 3, 1}));
    succeed(fi_av_set_diff(set, member.open_set(team.names({2}))), "fi_av_set_diff");
    succeed(fi_av_set_union(set, member.open_set(team.names({0, 1, 2}))), "fi_av_set_union");
    succeed(fi_av_set_intersect(set, member.open_set(team.names({2, 0, 1, 3}))), "intersecting");
    succeed(fi_av_set_remove(set, member.address_of(team[3].name)), "fi_av_set_remove");
    Group& group = member.groups.emplace_back();
    group.handle = member.objects.open<fid_mc>("fi_join_collective", [&](auto out) {
      return fi_join_collective(member.ep, FI_ADDR_NOTAVAIL, set, 0, out, &group);
    });
    for (const size_t index : {1, 2}) team[index].join(team.names({1, 0, 2}));
    team.wait();
    expect(group.join_error == 0, "the join succeeds");
  });
}

TEST_CASE("a bad join is refused with its cause", "[collective]") {
  const std::string log = in_process([] {
    Team team(2);
    Member& member = team[0];
    fid_av_set* good = member.open_set(team.names({0}));
    fid_av_set* outside = member.open_set(team.names({1}));
    fid_av_set* twice = member.open_set(team.names({0}));
    fi_addr_t again = 0;
    expect(fi_av_insert(member.av, member.name.data(), 1, &again, 0, nullptr) == 1, "inserting");
    succeed(fi_av_set_insert(twice, again), "fi_av_set_insert");
    for (const fid_av_set* set : {static_cast<fid_av_set*>(nullptr), member.open_set(), outside,
                                  twice, team[1].open_set(team.names({0}))})
      expect(try_join(member.ep, set) == -FI_EINVAL, "a bad set is refused");
    succeed(fi_av_remove(member.av, &again, 1, 0), "fi_av_remove");
    expect(try_join(member.ep, twice) == -FI_EINVAL, "a stale set is refused");
    expect(try_join(member.ep, good, FI_TAGGED) == -FI_EBADFLAGS &&
               fi_join_collective(member.ep, 0, good, 0, nullptr, nullptr) == -FI_EINVAL,
           "bad arguments are refused");
    fid_ep* bare = member.open_endpoint();
    expect(try_join(bare, good) == -FI_EOPBADSTATE && fi_barrier(bare, 0, {}) == -FI_EOPBADSTATE,
           "the endpoint has to be enabled");
    succeed(fi_enable(bare), "fi_enable");
    expect(try_join(bare, good) == -FI_ENOEQ, "it needs an EQ");

    team.join({0, 1});
    const fi_addr_t parent = fi_mc_addr(member.groups[0].handle);
    Group& group = member.groups.emplace_back();
    group.handle = member.objects.open<fid_mc>("an outsider's join", [&](auto out) {
      return fi_join_collective(member.ep, parent, outside, 0, out, &group);
    });
    team.wait();
    expect(
        group.join_error == 0 && fi_barrier(member.ep, fi_mc_addr(group.handle), {}) == -FI_EINVAL,
        "a member of the parent may join, and no more");
  });
  expect_words(log, {"the set is null", "the set has 0", "own address", " twice", "has left the AV",
                     "not of the endpoint's AV", "is not a member"});
}

TEST_CASE("a bad collective is refused with its cause, and changes nothing", "[collective]") {
  const std::string log = in_process([] {
    Team team(2);
    fid_ep* ep = team[0].ep;
    const fi_addr_t group = fi_mc_addr(team[0].join(team.names({0, 1})).handle);
    expect(fi_barrier(ep, group, nullptr) == -FI_EOPBADSTATE, "the join has to complete first");
    const fi_addr_t theirs = fi_mc_addr(team[1].join(team.names({0, 1})).handle);
    team.wait();
    for (const fi_addr_t address : {theirs, fi_addr_t{0}, FI_ADDR_NOTAVAIL})
      expect(fi_barrier(ep, address, nullptr) == -FI_EINVAL, "only its own group will do");
    int value = 0;
    const auto reduce = [&](const void* in, size_t count, void* out, fi_addr_t root,
                            fi_datatype datatype, fi_op op, uint64_t flags) {
      return -fi_reduce(ep, in, count, nullptr, out, nullptr, group, root, datatype, op, flags, {});
    };
    expect(reduce(nullptr, 1, &value, 0, FI_INT32, FI_SUM, 0) == FI_EINVAL &&
               reduce(&value, 1, nullptr, 0, FI_INT32, FI_SUM, 0) == FI_EINVAL &&
               reduce(&value, 1, &value, 2, FI_INT32, FI_SUM, 0) == FI_EINVAL &&
               reduce(&value, SIZE_MAX / 2, &value, 0, FI_INT32, FI_SUM, 0) == FI_EMSGSIZE &&
               reduce(&value, 1, &value, 0, FI_VOID, FI_SUM, 0) == FI_EOPNOTSUPP &&
               reduce(&value, 1, &value, 0, FI_FLOAT, FI_BXOR, 0) == FI_EOPNOTSUPP &&
               reduce(&value, 1, &value, 0, FI_INT32, FI_SUM, FI_INJECT) == FI_EBADFLAGS,
           "bad arguments are refused");
    for (const size_t index : {0, 1}) team.post(index, {});
    team.expect_right();
  });
  expect_words(log, {"has not completed", "coll_addr is not", "buf is null", "result is null",
                     "root_addr 2", "exceeds the limit", "void or unknown", "is no reduction"});
}

TEST_CASE("collectives heed selective completion, and an alias's flags", "[collective]") {
  in_process([] {
    Team team(0);
    Member& member =
        team.members.emplace_back(find_collective_info(FI_COLLECTIVE), FI_SELECTIVE_COMPLETION);
    team.join({0});
    const fi_addr_t group = fi_mc_addr(member.groups[0].handle);
    auto* alias = member.objects.open<fid_ep>("fi_ep_alias", [&](auto out) {
      return fi_ep_alias(member.ep, out, FI_TRANSMIT | FI_COMPLETION);
    });
    Call silent;
    succeed(fi_barrier(member.ep, group, &silent), "fi_barrier");
    succeed(fi_barrier2(member.ep, group, FI_COMPLETION, &member.calls.emplace_back()), "barrier2");
    succeed(fi_barrier(alias, group, &member.calls.emplace_back()), "the alias's fi_barrier");
    team.expect_right();
    expect(!silent.ended, "a call without FI_COMPLETION has no entry");
  });
}

TEST_CASE("an endpoint, its group, the set and the AV close in any order", "[collective]") {
  in_process([] {
    std::array order{0, 1, 2, 3};
    do {
      Member member;
      fid_av_set* set = member.open_set({&member.name, 1});
      auto* group = member.objects.open<fid_mc>("fi_join_collective", [&](auto out) {
        return fi_join_collective(member.ep, FI_ADDR_NOTAVAIL, set, 0, out, nullptr);
      });
      std::array<fid*, 4> open{&member.ep->fid, &group->fid, &set->fid, &member.av->fid};
      for (const int which : order) {
        const bool busy = (which == 0 && open[1] != nullptr) ||
                          (which == 3 && (open[0] != nullptr || open[2] != nullptr));
        expect(member.objects.try_close(open[which]) == (busy ? -FI_EBUSY : 0),
               "only what is in use stays open");
        if (!busy) open[which] = nullptr;
      }
      expect(member.drive(), "a closed group leaves no event");
    } while (std::ranges::next_permutation(order).found);
  });
}

TEST_CASE("what was accepted goes on after its group is closed", "[collective]") {
  in_process([] {
    Team team(2);
    team.join({0, 1});
    for (const size_t count : {kLargeCount, size_t{1}}) team.post(0, {FI_ALLREDUCE, count});
    const fi_addr_t closed = fi_mc_addr(team[0].groups[0].handle);
    team[0].objects.close(&team[0].groups[0].handle->fid);
    expect(fi_barrier(team[0].ep, closed, nullptr) == -FI_EINVAL, "a closed group takes no call");
    for (const size_t count : {kLargeCount, size_t{1}}) team.post(1, {FI_ALLREDUCE, count});
    team.expect_right();

    Group& abandoned = team[0].join(team.names({0, 1}));
    team[0].objects.close(&abandoned.handle->fid);
    abandoned.join_error = 0;  // an event for it would be a second one
    const Group& theirs = team[1].join(team.names({0, 1}));
    team.wait();
    expect(theirs.join_error == 0, "the other's join completes");
  });
}

TEST_CASE("closing an endpoint discards its collectives, and fails the others'", "[collective]") {
  const size_t count = GENERATE(size_t{1}, kLargeCount);
  in_process([count] {
    Team team(3);
    team.join({0, 1, 2});
    for (int i = 0; i < 3; ++i) team.post(2, {FI_ALLTOALL, count});
    team.post(0, {FI_ALLTOALL, count});
    team.drive_a_while();
    team[2].objects.close(&team[2].groups[0].handle->fid);
    team[2].objects.close(&team[2].ep->fid);
    team[2].drive();
    expect(std::ranges::none_of(team[2].calls, &Call::ended), "discarded calls have no entries");
    team.members.pop_back();
    team.post(1, {FI_ALLTOALL, count});
    for (const size_t index : {0, 1}) team.post(index, {FI_ALLTOALL, count});
    team.wait();
    for (const size_t index : {0, 1})
      expect(team[index].calls.back().entry.err != 0, "the others get an error");
  });
}

TEST_CASE("a join fails if a member's endpoint lacks FI_COLLECTIVE", "[collective]") {
  const std::string log = in_process([] {
    Team team(1);
    team.members.emplace_back(find_collective_info(FI_MSG));
    const Group& group = team[0].join(team.names({0, 1}));
    team.wait();
    expect(group.join_error > 0, "the join fails");
    expect(fi_barrier(team[0].ep, fi_mc_addr(group.handle), nullptr) == -FI_EOPBADSTATE,
           "its group takes no call");
  });
  expect_words(log, {"to an endpoint without FI_COLLECTIVE", "join has failed"});
}

}  // namespace weft::faults
