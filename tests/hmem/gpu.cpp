#include "tests/hmem/gpu.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cstring>
#include <string>

namespace weft::stand_in {
namespace {

size_t whole_pages(size_t size) {
  return (size + getpagesize() - 1) / getpagesize() * getpagesize();
}

uint64_t inode_of(const Fd& file) {
  struct stat about {};
  return fstat(file.get(), &about) == 0 ? about.st_ino : 0;
}

}  // namespace

Controls stand_in_controls;

bool has_trait(std::string_view word) {
  const char* traits = getenv("STAND_IN_GPU");
  return traits != nullptr && std::string_view(traits).find(word) != word.npos;
}

std::unique_lock<std::recursive_mutex> Gpu::enter() {
  static auto& mutex = *new std::recursive_mutex;
  ++stand_in_controls.calls;
  return std::unique_lock(mutex);
}

// A real allocation needs no file descriptor.
Gpu& Gpu::get() {
  static Gpu& gpu = []() -> Gpu& {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    return *new Gpu;
  }();
  return gpu;
}

// As on a GPU, a small one need not start a page.
auto Gpu::allocate(size_t size) -> Block* {
  constexpr size_t kLargest = size_t{16} << 30;
  const size_t lead = size < 1 << 20 ? 512 : 0;
  Fd file(memfd_create("stand-in-gpu", MFD_CLOEXEC));
  if (size > kLargest || !file ||
      ftruncate(file.get(), static_cast<off_t>(whole_pages(lead + size))) != 0)
    return nullptr;
  return add(std::move(file), size, lead);
}

auto Gpu::import(const Handle& handle) -> Block* {
  if (handle.process == getpid() || has_trait("no_ipc")) return nullptr;
  const std::string path =
      "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.file);
  Fd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file || (handle.inode != 0 && inode_of(file) != handle.inode)) return nullptr;
  Block* block = add(std::move(file), handle.size, handle.lead);
  block->is_imported = true;
  ++stand_in_controls.imports;
  return block;
}

// A page that belongs to nothing follows each.
auto Gpu::add(Fd file, size_t size, size_t lead) -> Block* {
  const size_t span = whole_pages(lead + size);
  const auto reused = freed_.extract(span);
  void* const place = reused ? reused.mapped()
                             : mmap(nullptr, span + getpagesize(), PROT_NONE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (has_trait("peer_memory") &&
      mmap(place, span, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(), 0) != place)
    abort();
  std::byte* const start = static_cast<std::byte*>(place) + lead;
  auto pages = std::make_unique<Mapping>(span, file.get());
  return &(blocks_[start] = {.start = start,
                             .size = size,
                             .id = ++last_id_,
                             .lead = lead,
                             .file = std::move(file),
                             .pages = std::move(pages)});
}

bool Gpu::release(const void* start, bool is_imported) {
  const Block* block = find(start);
  if (block == nullptr || block->start != start || block->is_imported != is_imported) return false;
  freed_.emplace(block->pages->size(), block->start - block->lead);
  stand_in_controls.imports -= is_imported ? 1 : 0;
  blocks_.erase(static_cast<const std::byte*>(start));
  return true;
}

auto Gpu::find(const void* address) -> Block* {
  const auto* byte = static_cast<const std::byte*>(address);
  auto after = blocks_.upper_bound(byte);
  if (after == blocks_.begin()) return nullptr;
  Block& block = (--after)->second;
  return byte < block.start + block.size ? &block : nullptr;
}

auto Gpu::handle_of(const Block& block) -> Handle {
  return {getpid(), block.file.get(), inode_of(block.file), block.size, block.lead};
}

int Gpu::export_dmabuf(const Block& block) {
  ++stand_in_controls.exports;
  return fcntl(block.file.get(), F_DUPFD_CLOEXEC, 0);
}

// Null for a range that leaves its block, or that starts in one that has been freed.
std::byte* Gpu::reach(const void* address, size_t size) {
  auto* const byte = const_cast<std::byte*>(static_cast<const std::byte*>(address));
  if (const Block* block = find(address)) {
    const size_t offset = byte - block->start;
    return size <= block->size - offset ? block->pages->data() + block->lead + offset : nullptr;
  }
  for (const auto& [span, start] : freed_) {
    if (byte >= start && byte < start + span) return nullptr;
  }
  return byte;
}

bool Gpu::can_copy(void* to, const void* from, size_t size) {
  return reach(to, size) != nullptr && reach(from, size) != nullptr;
}

bool Gpu::count_copy(const void* to, const void* from, size_t size, bool is_pinned) {
  Controls& controls = stand_in_controls;
  if (controls.failing_copy != 0 && --controls.failing_copy == 0) return false;
  if (find(to) != nullptr && find(from) != nullptr) return controls.device_bytes += size, true;
  ++controls.host_copies;
  controls.host_bytes += size;
  controls.pageable_bytes += is_pinned ? 0 : size;
  return true;
}

void Gpu::copy(void* to, const void* from, size_t size) {
  if (!can_copy(to, from, size)) {
    fputs("stand-in GPU: memory was freed while a copy was under way\n", stderr);
    abort();
  }
  std::memcpy(reach(to, size), reach(from, size), size);
}

}  // namespace weft::stand_in
