// The --format and --output options of a command whose result is a `Data`.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>
#include <vector>

namespace weft::tools {

template <class Data>
struct Format {
  std::string_view name;
  std::string_view extension;
  void (*write)(std::ostream&, const Data&);
};

template <class Data, size_t kCount>
std::vector<std::string> names_of(const Format<Data> (&formats)[kCount]) {
  std::vector<std::string> names;
  for (const Format<Data>& format : formats) names.emplace_back(format.name);
  return names;
}

// By its name, or else by the file's, or else the first.
template <class Data, size_t kCount>
const Format<Data>& choose_format(const Format<Data> (&formats)[kCount], const std::string& name,
                                  const std::string& file) {
  if (name.empty() && file.empty()) return formats[0];
  for (const Format<Data>& format : formats) {
    const bool implied = !format.extension.empty() && file.ends_with(format.extension);
    if (name.empty() ? implied : name == format.name) return format;
  }
  throw std::runtime_error("the name " + file + " implies no format: give --format");
}

[[noreturn]] inline void fail_to_write(const std::string& file) {
  const int error = errno;
  throw std::system_error(error, std::generic_category(), "cannot write " + file);
}

// For before long work. It changes nothing, in case the work fails.
inline void check_writable(const std::string& file) {
  const std::filesystem::path folder = std::filesystem::absolute(file).parent_path();
  if (access(file.c_str(), W_OK) == 0) return;
  if (errno != ENOENT || access(folder.c_str(), W_OK) != 0) fail_to_write(file);
}

template <class Data>
void write_file(const std::string& file, const Format<Data>& format, const Data& data) {
  std::ofstream out(file);
  if (out) format.write(out, data);
  if (out) out.close();
  if (!out) fail_to_write(file);
}

}  // namespace weft::tools
