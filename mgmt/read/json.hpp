// JSON as a series of flat records, so that a large file is never held as a tree, and each error
// has its line.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>

namespace weft::mgmt {

// The document, or an element of a list. The members of a nested object have dotted names, such
// as "peer.node". A member that is absent or null reads as zero, false or empty, and one of
// another type is a ParseError.
class JsonRecord {
 public:
  struct List {};
  struct Object {};
  struct OtherNumber {};
  using Value = std::variant<uint64_t, bool, std::string, List, Object, OtherNumber>;

  explicit JsonRecord(size_t line) : line_(line) {}
  void set(const std::string& name, Value value, size_t line);

  size_t line() const noexcept { return line_; }
  size_t line_of(std::string_view name) const;
  bool has(std::string_view name) const { return members_.contains(name); }
  void require(std::string_view name) const;

  uint64_t number(std::string_view name, uint64_t highest) const;
  bool flag(std::string_view name) const;
  std::string_view text(std::string_view name) const;
  bool has_list(std::string_view name) const;
  bool has_object(std::string_view name) const;

  [[noreturn]] void fail(std::string_view name, std::string_view must_be) const;

 private:
  struct Member {
    Value value;
    size_t line;
  };

  template <class T>
  const T* find(std::string_view name, std::string_view must_be) const;

  size_t line_;
  std::map<std::string, Member, std::less<>> members_;
};

// Calls `visit` as each element of a list ends, with the list's path, such as "nodes.ports".
// Returns the document's own members.
JsonRecord read_json(std::string_view content,
                     const std::function<void(std::string_view path, const JsonRecord&)>& visit);

}  // namespace weft::mgmt
