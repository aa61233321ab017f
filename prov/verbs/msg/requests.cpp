#include "prov/verbs/msg/requests.hpp"

#include "core/bridge.hpp"

namespace weft::verbs::msg {

Requests::~Requests() {
  const std::lock_guard guard(cm_.mutex());
  requests_.clear();
}

fid* Requests::add(CmId id) {
  Request& request = requests_.emplace_back();
  request.handle.ops = &no_ops<fi_ops>;
  request.id = std::move(id);
  request.id.set_handler(request);
  return &request.handle;
}

CmId Requests::take(const fid* handle) {
  for (auto request = requests_.begin(); request != requests_.end(); ++request) {
    if (&request->handle != handle) continue;
    CmId id = std::move(request->id);
    requests_.erase(request);
    return id;
  }
  Log().fail(Status::kInvalid, "the handle is not that of an unanswered connection request");
}

}  // namespace weft::verbs::msg
