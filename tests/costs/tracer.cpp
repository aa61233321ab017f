#include "tests/costs/tracer.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <span>
#include <sstream>
#include <vector>

// The linker's, around the program's static data.
extern "C" char etext, end;

namespace weft::cost_test {
namespace {

constexpr uintptr_t kPageSize = 4096;
constexpr greg_t kTrapFlag = 0x100;
constexpr greg_t kWriteFault = 2;

struct Range {
  bool has(uintptr_t address) const { return start <= address && address < end; }

  uintptr_t start;
  uintptr_t end;
};

struct Area : Range {
  int protection;
  bool shared;
  uint64_t offset;
  uint64_t inode;
  std::array<char, 128> name;
};

template <class T, size_t kMost>
struct Bounded {
  void add(const T& item) {
    if (count == kMost) std::abort();
    items[count++] = item;
  }
  std::span<T> all() { return {items.data(), count}; }

  std::array<T, kMost> items;
  size_t count;
};

// The handlers use only these, which are static and so are never protected.
Bounded<Area, 1024> traced_areas;
Bounded<uintptr_t, 16> opened_pages;
std::array<Touch, 1 << 16> touches;  // hashed by grain

uintptr_t page_of(uintptr_t address) { return address & ~(kPageSize - 1); }

Range pages_over(const void* start, const void* end) {
  return {page_of(reinterpret_cast<uintptr_t>(start)),
          page_of(reinterpret_cast<uintptr_t>(end) + kPageSize - 1)};
}

void set_protection(Range range, int protection) {
  if (mprotect(reinterpret_cast<void*>(range.start), range.end - range.start, protection) != 0) {
    std::abort();
  }
}

std::vector<Area> read_areas() {
  std::vector<Area> areas;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    Area& area = areas.emplace_back();
    char dash = 0;
    std::string rights;
    std::string device;
    std::istringstream fields(line);
    fields >> std::hex >> area.start >> dash >> area.end >> rights >> area.offset >> device >>
        std::dec >> area.inode >> std::ws;
    fields.getline(area.name.data(), area.name.size());
    area.protection = (rights[0] == 'r' ? PROT_READ : 0) | (rights[1] == 'w' ? PROT_WRITE : 0);
    area.shared = rights[3] == 's';
  }
  return areas;
}

// The kernel writes to the thread's control block when it delivers a signal.
void choose_areas() {
  const char* thread = reinterpret_cast<const char*>(pthread_self());
  std::array spared{pages_over(&etext, &end), pages_over(thread, thread + 3 * kPageSize / 4)};
  std::ranges::sort(spared, {}, &Range::start);
  traced_areas.count = 0;
  for (Area area : read_areas()) {
    const bool changes = (area.protection & PROT_WRITE) != 0 || area.shared;
    if (!changes || area.has(reinterpret_cast<uintptr_t>(&spared))) continue;
    for (const Range& gap : spared) {
      if (gap.end <= area.start || area.end <= gap.start) continue;
      Area before = area;
      before.end = gap.start;
      if (before.start < before.end) traced_areas.add(before);
      area.start = gap.end;
    }
    if (area.start < area.end) traced_areas.add(area);
  }
}

const Area* traced_area_at(uintptr_t address) {
  for (const Area& area : traced_areas.all()) {
    if (area.has(address)) return &area;
  }
  return nullptr;
}

void note(const Touch& touch) {
  const uintptr_t grain = touch.address / kGrainSize;
  for (size_t i = 0; i < touches.size(); ++i) {
    Touch& known = touches[(grain * 40503 + i) % touches.size()];
    if (known.address != 0 && known.address / kGrainSize != grain) continue;
    if (known.address == 0 || (touch.written && !known.written)) known = touch;
    return;
  }
  std::abort();
}

// A read opens the page only for reading, as the same instruction may also write elsewhere in it.
void on_fault(int /*signal*/, siginfo_t* info, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  const bool written = (registers[REG_ERR] & kWriteFault) != 0;
  const Area* area = traced_area_at(address);
  if (area == nullptr) std::abort();
  note({address, static_cast<uintptr_t>(registers[REG_RIP]), written});
  opened_pages.add(page_of(address));
  set_protection({page_of(address), page_of(address) + kPageSize},
                 written ? area->protection : PROT_READ);
  registers[REG_EFL] |= kTrapFlag;
}

void on_step(int /*signal*/, siginfo_t* /*info*/, void* context) {
  for (const uintptr_t page : opened_pages.all())
    set_protection({page, page + kPageSize}, PROT_NONE);
  opened_pages.count = 0;
  static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL] &= ~kTrapFlag;
}

struct sigaction handle(int signal, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action {};
  struct sigaction before {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO;
  sigaction(signal, &action, &before);
  return before;
}

std::vector<Range> thread_local_storage() {
  std::vector<Range> blocks;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t /*size*/, void* found) {
        const auto start = reinterpret_cast<uintptr_t>(module->dlpi_tls_data);
        for (const ElfW(Phdr) & header : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (header.p_type != PT_TLS || start == 0) continue;
          static_cast<std::vector<Range>*>(found)->push_back({start, start + header.p_memsz});
        }
        return 0;
      },
      &blocks);
  return blocks;
}

Trace collect() {
  const std::vector<Range> own = thread_local_storage();
  Trace found;
  for (const Touch& touch : touches) {
    const auto holds_it = [&](const Range& block) { return block.has(touch.address); };
    if (touch.address == 0 || std::ranges::any_of(own, holds_it)) continue;
    const Area& area = *traced_area_at(touch.address);
    const uintptr_t start = touch.address & ~(kLineSize - 1);
    const Line line =
        area.shared ? Line{area.inode, start - area.start + area.offset} : Line{0, start};
    if (touch.written || !found.lines.contains(line)) found.lines[line] = touch;
    if (touch.written) found.writes.push_back(touch);
  }
  return found;
}

}  // namespace

Trace trace(const std::function<void()>& code) {
  touches.fill({});
  choose_areas();
  const struct sigaction fault_action = handle(SIGSEGV, on_fault);
  const struct sigaction step_action = handle(SIGTRAP, on_step);
  // The first call also has the dynamic linker find mprotect, while it still can.
  for (const Area& area : traced_areas.all()) set_protection(area, PROT_NONE);
  code();
  for (const Area& area : traced_areas.all()) set_protection(area, area.protection);
  sigaction(SIGSEGV, &fault_action, nullptr);
  sigaction(SIGTRAP, &step_action, nullptr);
  return collect();
}

std::string describe(const Touch& touch) {
  std::ostringstream text;
  text << std::hex << std::showbase << (touch.written ? "write of " : "read of ") << touch.address;
  for (const Area& area : read_areas()) {
    if (!area.has(touch.address)) continue;
    text << " (" << (area.name[0] != 0 ? area.name.data() : "anonymous") << " + "
         << touch.address - area.start + area.offset << ")";
  }
  if (Dl_info module{}; dladdr(reinterpret_cast<void*>(touch.instruction), &module) != 0) {
    text << " by " << module.dli_fname << " "
         << touch.instruction - reinterpret_cast<uintptr_t>(module.dli_fbase);
  }
  return text.str();
}

}  // namespace weft::cost_test
