// One message beyond 4 GiB, in about 30 MiB of memory.
#include <rdma/fi_tagged.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

constexpr size_t tile_size = size_t{2} << 20;
constexpr size_t tail_size = 12'345;
constexpr size_t huge_size = (size_t{4} << 30) + tile_size + tail_size;
constexpr size_t tile_count = huge_size / tile_size + 1;
constexpr size_t last_tile = tile_count - 1;

// Most tiles are mappings of one shared tile, and so hold the same bytes. The tiles at both ends,
// and on either side of every 1 GiB boundary, are memory of their own with a payload of their own:
// that is where a 32-bit length or a transfer in pieces goes wrong.
bool is_private(size_t tile) {
  constexpr size_t tiles_per_gib = (size_t{1} << 30) / tile_size;
  return (tile + 1) % tiles_per_gib <= 1 || tile == last_tile;
}

class TiledMemory {
 public:
  TiledMemory() : start_(map(nullptr, tile_count * tile_size, MAP_PRIVATE | MAP_ANONYMOUS, -1)) {
    const Descriptor shared(memfd_create("weft-fabtests", MFD_CLOEXEC));
    check(shared.get() >= 0 && ftruncate(shared.get(), tile_size) == 0, "a memfd can be made");
    for (size_t tile = 0; tile < tile_count; ++tile) {
      if (is_private(tile)) continue;
      map(at(tile), tile_size, MAP_SHARED | MAP_FIXED | MAP_POPULATE, shared.get());
    }
    std::memset(start_ + huge_size, guard_byte, guard_size);
  }
  TiledMemory(const TiledMemory&) = delete;
  TiledMemory& operator=(const TiledMemory&) = delete;
  ~TiledMemory() { munmap(start_, tile_count * tile_size); }

  char* at(size_t tile) const { return start_ + tile * tile_size; }

  // Calls `visit(memory, size, id)` once for the shared tile and once for each private one.
  template <class Visit>
  void for_each_distinct(Visit visit) const {
    for (size_t tile = 0; tile < tile_count; ++tile) {
      if (!is_private(tile) && tile != 1) continue;
      const Note note("tile " + std::to_string(tile));
      visit(at(tile), tile == last_tile ? tail_size : tile_size, tile);
    }
  }

 private:
  static char* map(void* where, size_t size, int flags, int fd) {
    void* memory = mmap(where, size, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, fd, 0);
    check(memory != MAP_FAILED, "the memory can be mapped");
    return static_cast<char*>(memory);
  }

  char* start_;
};

void huge(Side& side) {
  const Link link(side);
  const Node& node = link.node;
  if (node.capped(huge_size) < huge_size) throw Skip{"max_msg_size is too small"};
  const TiledMemory memory;
  char* const start = memory.at(0);
  const Fid<fid_mr> mr =
      node.needs(FI_MR_LOCAL) ? node.register_memory(start, huge_size, FI_SEND | FI_RECV) : nullptr;
  void* const desc = mr ? fi_mr_desc(mr.get()) : nullptr;
  if (link.client) {
    memory.for_each_distinct([](char* at, size_t size, size_t id) { write_pattern(at, size, id); });
  }
  Operation operation;
  operation.set_pending(true);
  node.cq.retry("the post", [&] {
    fid_ep* const ep = link.ep.get();
    return link.client
               ? fi_tsend(ep, start, huge_size, desc, link.ep.peer, 1, operation.context())
               : fi_trecv(ep, start, huge_size, desc, FI_ADDR_UNSPEC, 1, 0, operation.context());
  });
  const fi_cq_err_entry& entry = node.cq.wait(operation);
  if (link.client) return;
  check_eq(entry.len, huge_size, "the received length");
  memory.for_each_distinct([](char* at, size_t size, size_t id) { verify_pattern(at, size, id); });
  verify_untouched(start + huge_size, guard_size);
}

}  // namespace

void add_huge_cases(Catalog& catalog) {
  catalog.add({flavor::rdm}, "huge", huge, {.needs_size = huge_size, .time_factor = 5});
}

}  // namespace weft::fabtests
