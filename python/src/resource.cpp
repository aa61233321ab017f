#include "resource.hpp"

#include <pthread.h>

#include <algorithm>

namespace weft::python {
namespace {

// Neither is ever destroyed.
std::set<Resource*>& roots() {
  static auto* const all = new std::set<Resource*>;
  return *all;
}

// A forked child has none of the provider's threads, and shares its parent's connections. So it
// must not even run the destructors of what it inherits.
std::set<std::shared_ptr<Resource>>& disowned() {
  static auto* const all = new std::set<std::shared_ptr<Resource>>;
  return *all;
}

}  // namespace

std::set<Resource*>& Resource::siblings() noexcept {
  return parent_ ? parent_->children_ : roots();
}

void adopt(Resource* parent, Resource& child) {
  if (parent != nullptr) child.parent_ = parent->shared_from_this();
  child.siblings().insert(&child);
}

void Resource::condemn(Resource& top, Resources& children_first) {
  if (top.inherited()) {
    disowned().insert(top.shared_from_this());
    return;
  }
  top.closed_ = true;
  for (Resource* child : top.children_) condemn(*child, children_first);
  children_first.push_back(top.shared_from_this());
}

void Resource::close_all_fids(const Resources& resources) noexcept {
  for (const auto& resource : resources) {
    std::call_once(resource->fids_closed_, [&] { resource->close_fids(); });
  }
}

// A resource stays in the tree until its fids are closed, so a thread that closes the parent
// meanwhile waits for it. Releasing buffers can run Python code, and so comes last.
bool close_tree(Resource& top) noexcept {
  if (!top.siblings().contains(&top)) return true;
  Resource::Resources doomed;
  Resource::condemn(top, doomed);
  {
    const WithoutGil released;
    Resource::close_all_fids(doomed);
  }
  for (const auto& resource : doomed) resource->siblings().erase(resource.get());
  for (const auto& resource : doomed) resource->release_buffers();
  return std::ranges::all_of(doomed, [](const auto& resource) { return resource->delivered_; });
}

// Closing delivers the sends that have completed and not yet left. Doing it after the interpreter
// has gone leaves the objects usable in atexit handlers, and wakes no daemon thread to an error.
void watch_process() {
  check(-pthread_atfork(nullptr, nullptr, [] { ++Resource::forks_; }), "pthread_atfork");
  const int status = Py_AtExit([] {
    Resource::Resources doomed;
    for (Resource* root : roots()) Resource::condemn(*root, doomed);
    Resource::close_all_fids(doomed);
  });
  if (status != 0) throw py::import_error("weft: Python has no room for another exit function");
}

}  // namespace weft::python
