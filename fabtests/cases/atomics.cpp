// Each atomic operation on each datatype gives the result that fi_atomic(3) describes.
#include <rdma/fi_atomic.h>

#include <deque>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/atomic.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/fixture/target.hpp"

namespace weft::fabtests {
namespace {

bool belongs(fi_op op, Family family) {
  if (op >= FI_CSWAP) return family == Family::compare;
  return family == Family::fetch || (family == Family::base && op != FI_ATOMIC_READ);
}

// Every combination, including those that make no sense.
std::vector<Atomic> all_atomics(const Datatype& type) {
  std::vector<Atomic> all;
  for (Family family : {Family::base, Family::fetch, Family::compare}) {
    for (int op = FI_MIN; op <= FI_MSWAP; ++op)
      all.push_back({family, static_cast<fi_op>(op), type});
  }
  return all;
}

bool is_defined(const Atomic& atomic) {
  return belongs(atomic.op, atomic.family) && is_meaningful(atomic.op, atomic.type);
}

std::vector<Atomic> valid_atomics(const Link& link, const Datatype& type) {
  std::vector<Atomic> valid = all_atomics(type);
  std::erase_if(valid, [&](const Atomic& atomic) {
    return !is_defined(atomic) || atomic.limit(link.ep) == 0;
  });
  return valid;
}

// Applies the samples to `remote`, in as few calls as the limits allow.
void apply_samples(const Link& link, const Atomic& atomic, const Operands& values,
                   const Windows& remote, const Post& post) {
  const Note note(std::string(form_name(post.form)) + ' ' + atomic.name());
  const size_t size = atomic.type.size;
  size_t count = std::min(atomic.limit(link.ep), sample_count);
  // Injected operands and compare values may share the inject size.
  if (post.injects()) count = std::min(count, link.node.inject_size() / 2 / size);
  std::deque<AtomicCall> calls;
  for (size_t at = 0; at < values.target.size(); at += count * size) {
    const Operands part{.operand = values.operand.substr(at, count * size),
                        .compare = values.compare.substr(at, count * size)};
    calls.emplace_back(link.ep, atomic, part, slice(remote, at, part.operand.size()), post);
  }
  std::string fetched;
  for (const AtomicCall& call : calls) fetched += call.finish();
  if (atomic.family != Family::base)
    check_values(atomic.type, fetched, values.target, "the value fetched");
}

// Each atomic gets its own copy of the samples, side by side in one region.
template <class ChoosePost>
size_t sweep_datatype(const Link& link, const Datatype& type, ChoosePost choose_post) {
  const std::vector<Atomic> atomics = valid_atomics(link, type);
  if (atomics.empty()) return 0;
  const Operands values = samples(type);
  const size_t stride = values.target.size();
  Target target(link.node, {atomics.size() * stride});
  std::string before;
  for (size_t i = 0; i < atomics.size(); ++i) before += values.target;
  target.buffer.store(before);
  const Windows remote = target.trade();
  for (size_t i = 0; link.client && i < atomics.size(); ++i) {
    apply_samples(link, atomics[i], values, slice(remote, i * stride, stride),
                  choose_post(atomics[i]));
  }
  link.flush();
  const std::string after = target.buffer.load();
  for (size_t i = 0; !link.client && i < atomics.size(); ++i) {
    const Note note(atomics[i].name());
    check_values(type, after.substr(i * stride, stride), outcome(atomics[i].op, type, values),
                 "the target");
  }
  return atomics.size();
}

// The forms rotate, so that each meets every operation and every datatype.
void every_operation(Side& side) {
  const Link link(side, {.caps = FI_ATOMIC});
  constexpr Form rotation[] = {Form::plain, Form::vectored, Form::msg};
  size_t done = 0;
  for (const Datatype& type : datatypes) {
    done += sweep_datatype(link, type, [&](const Atomic& atomic) {
      return Post{.form = rotation[(static_cast<int>(atomic.op) + type.id) % 3]};
    });
  }
  check(done > 0, "some atomic is valid");
}

void injected_atomics(Side& side) {
  const Link link(side, flushable(side, {.caps = FI_ATOMIC}));
  if (link.node.inject_size() < 2 * uint64_type.size) throw Skip{"inject_size is below 16"};
  size_t done = 0;
  for (const Datatype& type : {datatypes[FI_INT32], uint64_type}) {
    done += sweep_datatype(link, type, [](const Atomic& atomic) {
      const bool has_call = atomic.family == Family::base && atomic.op % 2 == 0;
      return has_call ? Post{.form = Form::inject} : Post{.form = Form::msg, .flags = FI_INJECT};
    });
  }
  check(done > 0, "some atomic can be injected");
}

// As many elements as one call takes, up to some thousands, scattered over several regions.
void longest_vector(Side& side) {
  const Link link(side, {.caps = FI_ATOMIC});
  for (const Atomic& atomic : {atomic_add, fetch_add, compare_swap}) {
    const Note note(atomic.name());
    const size_t count = std::min(atomic.limit(link.ep), link.node.capped(70'000) / 8);
    check(count > 0, "the atomic is valid");
    Operands values;
    for (uint64_t i = 0; i < count; ++i) {
      values.target += to_bytes(i << 20);
      values.operand += to_bytes(~i);
      values.compare += to_bytes((i ^ (i % 3 == 1)) << 20);
    }
    Segments regions =
        split(count, std::min({count, link.node.info->tx_attr->rma_iov_limit, size_t{2}}));
    for (size_t& size : regions) size *= 8;
    Target target(link.node, regions);
    target.buffer.store(values.target);
    const Windows remote = target.trade();
    if (link.client) {
      const std::string fetched =
          AtomicCall(link.ep, atomic, values, remote, {.form = Form::msg}).finish();
      if (atomic.family != Family::base)
        check_values(atomic.type, fetched, values.target, "the value fetched");
    }
    link.flush();
    if (link.client) continue;
    check_values(atomic.type, target.buffer.load(), outcome(atomic.op, atomic.type, values),
                 "the target");
  }
}

// The domain agrees with the endpoint, and neither accepts what has no meaning.
void valid_and_query(Side& side) {
  const Link link(side, {.caps = FI_ATOMIC});
  fid_domain* const domain = link.node.domain.get();
  constexpr uint64_t family_flags[] = {0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC};
  fi_atomic_attr attr{};
  for (const Datatype& type : datatypes) {
    for (const Atomic& atomic : all_atomics(type)) {
      const Note note(atomic.name());
      const size_t limit = atomic.limit(link.ep);
      if (!is_defined(atomic)) check_eq(limit, 0, "the count of an undefined atomic");
      const int status = fi_query_atomic(domain, type.id, atomic.op, &attr,
                                         family_flags[static_cast<int>(atomic.family)]);
      check_eq(status == 0, limit > 0, "whether fi_query_atomic accepts it");
      if (status != 0) continue;
      check_eq(attr.size, type.size, "the datatype's size");
      check_eq(attr.count, limit, "fi_query_atomic's count");
    }
  }
  check_refused(
      fi_query_atomic(domain, FI_UINT64, FI_CSWAP, &attr, FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC),
      "a query for two families");
}

// More than fi_atomic(3) demands: an application never has to emulate an operation.
void all_are_valid(Side& side) {
  const Node node(side, {.caps = FI_ATOMIC});
  const Endpoint ep(node);
  for (const Datatype& type : datatypes) {
    for (const Atomic& atomic : all_atomics(type)) {
      const Note note(atomic.name());
      if (is_defined(atomic)) check(atomic.limit(ep) > 0, "the atomic is valid");
    }
  }
}

// Nothing that is refused may reach the target.
void refused_atomics(Side& side) {
  const Link link(side, {.caps = FI_ATOMIC});
  link.greet();
  const size_t too_many = atomic_add.limit(link.ep) + 1;
  const Target target(link.node, {std::min(8 * too_many, large_size)});
  const fi_rma_iov to = target.trade().front();
  const Buffer local(link.node, {target.buffer.size()}, FI_WRITE);
  Operation operation;
  const auto post = [&](size_t count, fi_datatype type, fi_op op) {
    return fi_atomic(link.ep.get(), local.data(), count, local.descriptor(), link.ep.peer, to.addr,
                     to.key, type, op, operation.context());
  };
  check_status(post(1, FI_DOUBLE, FI_BXOR), -FI_EOPNOTSUPP, "FI_BXOR on FI_DOUBLE");
  check_refused(post(1, FI_UINT64, FI_CSWAP), "FI_CSWAP with nothing to compare");
  if (8 * too_many <= local.size()) {
    check_status(post(too_many, FI_UINT64, FI_SUM), -FI_EMSGSIZE, "too many elements");
  }
  link.flush();
  target.buffer.verify(0, 0);
}

}  // namespace

void add_atomic_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm, msg, no_mr_local}, "atomic_operations", every_operation);
  catalog.add({rdm, msg}, "atomic_inject", injected_atomics);
  catalog.add({rdm, own_keys}, "atomic_vectors", longest_vector);
  catalog.add({rdm, msg}, "atomic_valid", valid_and_query);
  catalog.add({rdm}, "atomic_all_valid", all_are_valid, solo);
  catalog.add({rdm, msg}, "atomic_refused", refused_atomics);
}

}  // namespace weft::fabtests
