#include "fabtests/harness/threads.hpp"

#include <atomic>
#include <thread>
#include <vector>

#include "fabtests/harness/check.hpp"

namespace weft::fabtests {

void in_threads(const std::function<void(size_t)>& body) {
  std::atomic<size_t> started{0};
  std::vector<std::thread> threads;
  threads.reserve(thread_count);
  for (size_t index = 0; index < thread_count; ++index) {
    threads.emplace_back([&, index] {
      const Note note("thread " + std::to_string(index));
      ++started;
      for (Wait wait("the other threads"); started < thread_count;) wait.pause();
      body(index);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace weft::fabtests
