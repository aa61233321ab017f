#include "prov/rdm/collective/collectives.hpp"

#include <algorithm>
#include <atomic>

namespace weft::rdm::collective {
namespace {

// What one sender's waiting messages may take, whatever the user has set for the application's.
constexpr size_t kLeastAllowanceMegabytes = 64;

// The address of a group is never reused, and is no index of an AV and no address of a set.
constinit std::atomic<fi_addr_t> last_group_address{uint64_t{1} << 63};

}  // namespace

// A group as libfabric sees it.
class Collectives::Handle : public Object<fid_mc> {
 public:
  Handle(Collectives& collectives, Users& endpoint, void* context) noexcept
      : Object(FI_CLASS_MC, fid_ops<Handle>, context),
        collectives_(collectives),
        endpoint_(&endpoint) {
    fi_addr = ++last_group_address;
  }

  Status before_close() noexcept {
    return attempt([this] {
      collectives_.engine_.lock().with_lock(
          [this](Held& /*held*/) { collectives_.leave(fi_addr); });
    });
  }

 private:
  Collectives& collectives_;
  Use<Users> endpoint_;
};

Collectives::Collectives(Engine& engine, uint32_t api_version, size_t unexpected_megabytes) noexcept
    : engine_(engine),
      api_version_(api_version),
      arrivals_(std::max(unexpected_megabytes, kLeastAllowanceMegabytes) << 20) {
  engine_.reporter().collectives = this;
}

// ofi_rxm has every member of a parent group call the join of a subgroup, so an outsider may too.
// The first poll keeps the end of an earlier association from being held against the new group.
fid_mc* Collectives::join(Held& held, Users& endpoint, const Address& own_name, Eq& eq,
                          const fi_collective_addr& request, void* context) {
  const AvSet& set = AvSet::from(request.set);
  Members members(engine_.peers().av(), set, own_name);
  if (!members.own_rank() &&
      (request.coll_addr == set.address() || request.coll_addr == FI_ADDR_NOTAVAIL)) {
    Log().fail(Status::kInvalid, "the endpoint's own address, %s, is not in the set",
               own_name.text().c_str());
  }
  engine_.poll(held);
  auto handle = std::make_unique<Handle>(*this, endpoint, context);
  const auto added = groups_.try_emplace(handle->fi_addr, held, engine_, arrivals_,
                                         std::move(members), eq, handle->fid);
  run(held, added.first->second);
  return handle.release();
}

Status Collectives::start(Held& held, const CollectiveCall& call) {
  const auto known = groups_.find(call.group);
  if (known == groups_.end() || known->second.is_closed()) {
    return Log().refuse(Status::kInvalid,
                        "coll_addr is not the fi_mc_addr of an open group of this endpoint");
  }
  const Status status = known->second.add(held, api_version_, call);
  if (status == Status::kOk || status == Status::kAgain) run(held, known->second);
  return status;
}

// The poll first takes in what has arrived, so a member that has sent its part and gone is no
// error.
void Collectives::run(Held& held, Group& group) noexcept {
  if (!group.linked()) busy_.push_back(group);
  engine_.request_advance();
  static_cast<void>(attempt([&] { engine_.poll(held); }));
}

void Collectives::leave(fi_addr_t address) {
  Group& group = groups_.at(address);
  group.close();
  erase_closed_groups();
}

void Collectives::erase_closed_groups() noexcept {
  constexpr size_t kMostClosedTags = 4096;
  std::erase_if(groups_, [this](const auto& known) {
    if (!known.second.is_closed() || known.second.linked()) return false;
    const uint64_t tag = known.second.tag();
    if (closed_tags_.size() == kMostClosedTags) closed_tags_.erase(closed_tags_.begin());
    static_cast<void>(attempt([&] { closed_tags_.insert(tag); }));
    arrivals_.drop_if([tag](const Arrival& arrival) { return arrival.header.tag == tag; });
    return true;
  });
}

// A member may have sent its part and gone. But its part of a join that has not begun here would be
// taken for that of its next join. While a join runs, the tag of its group is not known.
void Collectives::drop_orphans() noexcept {
  if (!has_orphans_ || busy_.find([](Group& group) { return group.is_joining(); }) != nullptr)
    return;
  has_orphans_ = false;
  arrivals_.drop_if([this](const Arrival& arrival) {
    return arrival.is_orphan && std::ranges::none_of(groups_, [&](const auto& known) {
             return known.second.tag() == arrival.header.tag;
           });
  });
}

void Collectives::discard(Held& held) noexcept {
  engine_.reporter().collectives = nullptr;
  while (Group* group = busy_.pop_front()) group->discard_operations(held);
}

void Collectives::on_message(Association& from, const Header& header, Bytes payload) {
  if (stopped_ || (header.op == Op::kCollective && (header.data & kProbe) != 0)) return;
  if (closed_tags_.contains(header.tag)) return Arrivals::decline(from, header);
  arrivals_.keep(from, header, payload);
  if (!busy_.empty()) engine_.request_advance();
}

// A send that ends within its own step needs no further turn.
void Collectives::on_transfer_ended(Held& held, Context& transfer) noexcept {
  Operation::on_transfer_ended(held, transfer);
  if (!advancing_) engine_.request_advance();
}

void Collectives::on_link_closed(const Association& association) noexcept {
  arrivals_.forget_keys(association.peer(), association);
}

// One that was closed for being idle has lost nothing, and the next tick opens another if need be.
// One that never had a link has not either, and a probe will tell whether its peer is there.
void Collectives::on_association_ended(Association& association) noexcept {
  const bool has_failed = association.state() != Association::State::kClosed;
  arrivals_.forget(association.peer(), association, has_failed);
  if (!has_failed) return;
  has_orphans_ = true;
  drop_orphans();
  if (const Flow& flow = association.flow(); flow.links_had() != 0) {
    for (auto& known : groups_) known.second.members().lose(flow.peer(), flow.error());
  }
  watch_due_ = true;
  engine_.request_advance();
}

void Collectives::advance(Held& held) noexcept {
  if (stopped_) return;
  bool any_closed = false;
  advancing_ = true;
  for (Group& group : busy_) {
    if (!follows_a_like_join(group)) group.advance(held);
    if (!group.idle()) continue;
    busy_.remove(group);
    any_closed = any_closed || group.is_closed();
  }
  advancing_ = false;
  if (any_closed) erase_closed_groups();
  drop_orphans();
  if (std::exchange(watch_due_, false)) watch_members(held);
}

// Joins with the same members have the same tag, so they take turns.
bool Collectives::follows_a_like_join(Group& group) noexcept {
  const auto is_like = [&](Group& other) {
    return other.is_joining() && other.members().fingerprint() == group.members().fingerprint();
  };
  return group.is_joining() && busy_.find(is_like) != &group;
}

void Collectives::watch_members(Held& held) noexcept {
  if (stopped_) return;
  for (Group& group : busy_) group.watch_members(held);
}

}  // namespace weft::rdm::collective
