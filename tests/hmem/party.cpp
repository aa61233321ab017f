#include "tests/hmem/party.hpp"

namespace weft::hmem_test {
namespace {

uint64_t next_seed() {
  static uint64_t last = 0;
  return ++last;
}

// Gives `step` the stand-in's failure, and counts what it does.
template <class Fn>
End counted(Client& self, size_t failure, Fn step) {
  if (failure != 0) self.vendor().controls->failing_copy = failure;
  const Counts before = self.counts();
  const int error = step();
  return {error, true, self.counts() - before};
}

}  // namespace

Party::Party(const Environment& environment, const Recipe& recipe, void (*prepare)(Client&),
             void (*first)())
    : Process(environment), name(call([=](faults::Resident& /*none*/) {
        if (first != nullptr) first();
        client.emplace(recipe);
        if (prepare != nullptr) prepare(*client);
        return client->enable();
      })) {}

Party::~Party() {
  if (std::uncaught_exceptions() == 0)
    CHECK_NOTHROW(call([](faults::Resident& /*none*/) { client.reset(); }));
}

Buffer Party::allocate(Place place, size_t size) {
  return with([=](Client& self) { return self.allocate(place, size); });
}

fi_addr_t Party::index_of(const Party& peer) {
  const auto [entry, is_new] = indices_.try_emplace(peer.name, indices_.size());
  if (is_new) {
    REQUIRE(with([name = peer.name](Client& self) {
              return fi_av_insert(self.av, name.data(), 1, nullptr, 0, nullptr);
            }) == 1);
  }
  return entry->second;
}

Moved send(Party& from, const Layout& source, Party& to, const Layout& sink, Manner manner) {
  const uint64_t seed = next_seed();
  const fi_addr_t peer = from.index_of(to);
  const bool sends_nothing = manner.initiators_failure == 1 && source.size() <= 256;
  from.with([=](Client& self) { self.fill(source, seed); });
  to.begin([=](Client& self) {
    End end = counted(self, manner.targets_failure, [&] {
      if (sends_nothing) return 0;
      if (manner.is_unexpected) self.await_unexpected();
      const int error = self.post_receive(sink);
      return error != 0 ? error : self.wait();
    });
    end.has_data = self.has(sink, seed, std::min(source.size(), sink.size()));
    return end;
  });
  const End sent = from.with([=](Client& self) {
    return counted(self, manner.initiators_failure,
                   [&] { return self.send(source, peer, manner.flags); });
  });
  return {sent, to.finish<End>()};
}

// The target makes progress until an empty message tells it to stop.
Moved access(uint64_t direction, Party& from, const Layout& local, Party& to, const Buffer& region,
             Manner manner) {
  const uint64_t seed = next_seed();
  const fi_addr_t peer = from.index_of(to);
  const fi_rma_iov remote = to.with([=](Client& self) {
    if (direction == FI_READ) self.fill({region}, seed);
    return region.for_peers();
  });
  to.begin([=](Client& self) {
    End end =
        counted(self, manner.targets_failure, [&] { return self.post_receive({}) + self.wait(); });
    end.has_data = self.has({region}, seed, local.size());
    return end;
  });
  const End done = from.with([=](Client& self) {
    if (direction == FI_WRITE) self.fill(local, seed);
    End end = counted(self, manner.initiators_failure,
                      [&] { return self.access(direction, local, peer, remote, manner.level); });
    end.has_data = self.has(local, seed, local.size());
    faults::expect(self.send({}, peer) == 0, "a later message is sent");
    return end;
  });
  return {done, to.finish<End>()};
}

}  // namespace weft::hmem_test
