// Default operation flags: an alias has its own, and fi_control changes them.
#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/lanes.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/fixture/target.hpp"
#include "fabtests/harness/threads.hpp"

namespace weft::fabtests {
namespace {

Endpoint open_alias(const Endpoint& parent, uint64_t flags) {
  Endpoint alias(parent.node(), parent.cq(), open_fid<fid_ep>("fi_ep_alias", [&](auto** opened) {
                   return skip_if_unsupported(fi_ep_alias(parent.get(), opened, flags), "an alias");
                 }));
  alias.peer = parent.peer;
  return alias;
}

bool completes_by_default(const Endpoint& ep, uint64_t direction) {
  uint64_t flags = direction;
  check_ok(skip_if_unsupported(fi_control(&ep.handle(), FI_GETOPSFLAG, &flags), "FI_GETOPSFLAG"),
           "FI_GETOPSFLAG");
  return (flags & FI_COMPLETION) != 0;
}

// A silent operation and then a reported one, on the same queue. Neither call has flags.
void silent_then_reported(const Link& link, const Endpoint& silent, const Endpoint& reported) {
  const uint64_t direction = link.client ? FI_SEND : FI_RECV;
  if (link.client) link.node.barrier();
  const Posted first = silent.start(direction, numbered(1), {.silent = true});
  const Posted second = reported.start(direction, numbered(2));
  if (!link.client) link.node.barrier();
  reported.finish(second);
  silent.finish(first);
  link.greet();
}

void alias_flags(Side& side) {
  const Link link(side, {.selective = true});
  const uint64_t direction = link.client ? FI_TRANSMIT : FI_RECV;
  const uint64_t opposite = direction ^ (FI_TRANSMIT | FI_RECV);
  Endpoint alias = open_alias(link.ep, direction | FI_COMPLETION);
  check(completes_by_default(alias, direction), "the alias has its own flags");
  check(!completes_by_default(alias, opposite), "the alias inherits the other direction's flags");
  check(!completes_by_default(link.ep, direction), "the endpoint keeps its flags");
  silent_then_reported(link, link.ep, alias);
  fid_ep* refused = nullptr;
  check_refused(fi_ep_alias(link.ep.get(), &refused, FI_TRANSMIT | FI_RECV),
                "an alias for both directions");
  check_refused(fi_ep_alias(link.ep.get(), &refused, FI_COMPLETION), "an alias for no direction");
  alias.close();
  link.greet();
}

// The alias is made first, and does not follow the change.
void changed_flags(Side& side) {
  const Link link(side, {.selective = true});
  const uint64_t direction = link.client ? FI_TRANSMIT : FI_RECV;
  const Endpoint alias = open_alias(link.ep, direction);
  uint64_t flags = direction | FI_COMPLETION;
  check_ok(fi_control(&link.ep.handle(), FI_SETOPSFLAG, &flags), "FI_SETOPSFLAG");
  check(completes_by_default(link.ep, direction), "the endpoint has the new flags");
  silent_then_reported(link, alias, link.ep);
  flags = FI_TRANSMIT | FI_RECV;
  check_refused(fi_control(&link.ep.handle(), FI_SETOPSFLAG, &flags), "setting both directions");
}

void alias_access(Side& side) {
  const Link link(side, {.caps = FI_RMA, .selective = true});
  const Endpoint alias = open_alias(link.ep, FI_TRANSMIT | FI_COMPLETION | FI_DELIVERY_COMPLETE);
  const Target target(link.node, {small_size});
  const Windows remote = target.trade();
  for (uint64_t direction : {FI_WRITE, FI_READ})
    alias.finish(alias.access(direction, {small_size, 1}, remote));
  link.node.barrier();
  target.buffer.verify(1, small_size);
}

// Each thread opens, uses and closes its own aliases of one endpoint.
void alias_threads(Side& side) {
  const Link link(side, {.threads = true, .selective = true});
  open_alias(link.ep, FI_TRANSMIT);  // only this thread can skip the case
  in_threads([&](size_t thread) {
    converse(open_alias(link.ep, FI_TRANSMIT | FI_COMPLETION),
             open_alias(link.ep, FI_RECV | FI_COMPLETION), thread, 5);
  });
}

}  // namespace

void add_alias_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({tagged, untagged, msg}, "alias", alias_flags);
  catalog.add({rdm, msg}, "alias_set_flags", changed_flags);
  catalog.add({rdm, msg}, "alias_rma", alias_access);
  catalog.add({rdm}, "alias_threads", alias_threads);
}

}  // namespace weft::fabtests
