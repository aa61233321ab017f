#include "mgmt/read/json.hpp"

#include <nlohmann/json.hpp>

#include "mgmt/format.hpp"
#include "mgmt/read/line.hpp"

namespace weft::mgmt {
namespace {

constexpr size_t kMaxJsonDepth = 16;
constexpr size_t kMaxJsonMembers = 256;
constexpr size_t kMaxJsonName = 128;

// Counts lines as the parser reads. The parser looks one character past a number, so a line
// break counts only once the character after it is read.
class CountingIterator {
 public:
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  CountingIterator(const char* at, size_t& line) : at_(at), line_(&line) {}

  reference operator*() const { return *at_; }
  CountingIterator& operator++() {
    if (after_break_) ++*line_;
    after_break_ = *at_++ == '\n';
    return *this;
  }
  bool operator==(const CountingIterator& other) const { return at_ == other.at_; }

 private:
  const char* at_;
  size_t* line_;
  bool after_break_ = false;
};

std::string dotted(const std::string& prefix, const std::string& name) {
  return prefix.empty() ? name : prefix + '.' + name;
}

// Has the members that nlohmann's event parser calls.
class RecordBuilder {
 public:
  using Visit = std::function<void(std::string_view, const JsonRecord&)>;

  RecordBuilder(const size_t& line, const Visit& visit) : line_(line), visit_(visit) {}
  JsonRecord document() && { return std::move(records_.front()); }

  bool null() { return !in_list() || add(JsonRecord::OtherNumber{}); }
  bool boolean(bool value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_integer(int64_t /*negative*/) { return add(JsonRecord::OtherNumber{}); }
  bool number_float(double /*value*/, const std::string& /*text*/) {
    return add(JsonRecord::OtherNumber{});
  }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(nlohmann::json::binary_t& /*never in text*/) { return false; }

  bool key(std::string& name) {
    if (name.size() > kMaxJsonName) throw ParseError(line_, excerpt(name) + " is too long a key");
    name_ = dotted(scopes_.back().prefix, name);
    return true;
  }

  bool start_object(size_t /*size*/) {
    if (scopes_.empty() || in_list()) {
      records_.emplace_back(line_);
      return enter({Scope::kRecord, scopes_.empty() ? "" : scopes_.back().path, ""});
    }
    add(JsonRecord::Object{});
    return enter({Scope::kObject, scopes_.back().path, name_});
  }

  bool end_object() {
    if (scopes_.back().kind == Scope::kRecord && records_.size() > 1) {
      visit_(scopes_.back().path, records_.back());
      records_.pop_back();
    }
    return end_array();
  }

  bool start_array(size_t /*size*/) {
    const std::string path = dotted(scopes_.back().path, in_list() ? "[]" : name_);
    add(JsonRecord::List{});
    return enter({Scope::kList, path, ""});
  }

  bool end_array() {
    scopes_.pop_back();
    return true;
  }

  // The library's message has its own prefix, and may quote any amount of the input.
  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const std::exception& error) {
    std::string_view cause = error.what();
    cause = cause.substr(0, cause.find("; last read")).substr(0, 200);
    if (const size_t dash = cause.find(" - "); dash != cause.npos) cause.remove_prefix(dash + 3);
    throw ParseError(line_, fmt::format("invalid JSON: {}", cause));
  }

 private:
  struct Scope {
    enum Kind { kRecord, kObject, kList } kind;
    std::string path;    // of the innermost list
    std::string prefix;  // of member names, within the record
  };

  bool in_list() const { return scopes_.back().kind == Scope::kList; }

  bool enter(Scope scope) {
    if (scopes_.size() == kMaxJsonDepth) throw ParseError(line_, "the JSON is nested too deeply");
    scopes_.push_back(std::move(scope));
    return true;
  }

  // An element that is no object passes for one without members.
  bool add(JsonRecord::Value value) {
    if (in_list()) {
      visit_(scopes_.back().path, JsonRecord(line_));
    } else {
      records_.back().set(name_, std::move(value), line_);
    }
    return true;
  }

  const size_t& line_;
  const Visit& visit_;
  std::vector<Scope> scopes_;
  std::vector<JsonRecord> records_;
  std::string name_;
};

}  // namespace

void JsonRecord::set(const std::string& name, Value value, size_t line) {
  if (members_.size() == kMaxJsonMembers) throw ParseError(line, "the object has too many members");
  if (!members_.emplace(name, Member{std::move(value), line}).second) {
    throw ParseError(line, excerpt(name) + " is given twice");
  }
}

size_t JsonRecord::line_of(std::string_view name) const {
  const auto member = members_.find(name);
  return member != members_.end() ? member->second.line : line_;
}

void JsonRecord::require(std::string_view name) const {
  if (!has(name)) throw ParseError(line_, fmt::format("expected an object with \"{}\"", name));
}

void JsonRecord::fail(std::string_view name, std::string_view must_be) const {
  throw ParseError(line_of(name), fmt::format("\"{}\" must be {}", name, must_be));
}

template <class T>
const T* JsonRecord::find(std::string_view name, std::string_view must_be) const {
  const auto member = members_.find(name);
  if (member == members_.end()) return nullptr;
  if (!std::holds_alternative<T>(member->second.value)) fail(name, must_be);
  return &std::get<T>(member->second.value);
}

uint64_t JsonRecord::number(std::string_view name, uint64_t highest) const {
  const auto* value = find<uint64_t>(name, "a whole number, not below zero");
  if (value != nullptr && *value > highest) fail(name, fmt::format("at most {}", highest));
  return value != nullptr ? *value : 0;
}

bool JsonRecord::flag(std::string_view name) const {
  const auto* value = find<bool>(name, "true or false");
  return value != nullptr && *value;
}

std::string_view JsonRecord::text(std::string_view name) const {
  const auto* value = find<std::string>(name, "a string");
  return value != nullptr ? *value : std::string_view();
}

bool JsonRecord::has_list(std::string_view name) const {
  return find<List>(name, "a list") != nullptr;
}

bool JsonRecord::has_object(std::string_view name) const {
  return find<Object>(name, "an object") != nullptr;
}

// The caller has seen that the content starts with a brace.
JsonRecord read_json(std::string_view content, const RecordBuilder::Visit& visit) {
  size_t line = 1;
  RecordBuilder builder(line, visit);
  nlohmann::json::sax_parse(CountingIterator(content.data(), line),
                            CountingIterator(content.data() + content.size(), line), &builder);
  return std::move(builder).document();
}

}  // namespace weft::mgmt
