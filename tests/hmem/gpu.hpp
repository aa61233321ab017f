#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "tests/hmem/stand_in.hpp"
#include "util/fd.hpp"

namespace weft::stand_in {

extern "C" Controls stand_in_controls;

bool has_trait(std::string_view word);

// The memory of a GPU that is not there. Each allocation is a file that is mapped twice. The
// application gets the mapping that faults on any touch, and copies use the other. A freed
// allocation's address goes to the next of its size, with other pages.
class Gpu {
 public:
  struct Block {
    std::byte* start;
    size_t size;
    uint64_t id;
    bool is_managed = false;
    bool is_imported = false;
    bool syncs_memops = false;
    size_t lead;  // of its first page, before `start`
    Fd file;
    std::unique_ptr<Mapping> pages;
  };
  // What another process needs to map a block.
  struct Handle {
    int process;
    int file;
    uint64_t inode;
    uint64_t size;
    uint64_t lead;
  };

  // The calls are made under this.
  static std::unique_lock<std::recursive_mutex> enter();
  static Gpu& get();

  // Null if there is no memory, or the handle is of no use.
  Block* allocate(size_t size);
  Block* import(const Handle& handle);
  bool release(const void* start, bool is_imported);
  Block* find(const void* address);
  static Handle handle_of(const Block& block);
  static int export_dmabuf(const Block& block);

  // Whether each end is host memory, or lies within a block.
  bool can_copy(void* to, const void* from, size_t size);
  // False if a failure was asked for.
  bool count_copy(const void* to, const void* from, size_t size, bool is_pinned);
  void copy(void* to, const void* from, size_t size);

 private:
  Block* add(Fd file, size_t size, size_t lead);
  std::byte* reach(const void* address, size_t size);

  std::map<const std::byte*, Block> blocks_;
  std::multimap<size_t, std::byte*> freed_;  // addresses, by their size in pages
  uint64_t last_id_ = 0;
};

}  // namespace weft::stand_in
