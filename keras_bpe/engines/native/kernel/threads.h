// Runs work on several threads. None outlives the call, so the process can fork at any time.
#pragma once

#include <exception>
#include <system_error>
#include <thread>
#include <vector>

namespace keras_bpe {

// Calls `work(0)` here and the other numbers below `count` on new threads, as far as the system
// grants them. Rethrows what one of them threw.
template <class Work>
void in_parallel(size_t count, Work work) {
  std::vector<std::exception_ptr> errors(count);
  const auto guarded = [&](size_t number) {
    try {
      work(number);
    } catch (const std::exception&) {
      errors[number] = std::current_exception();
    }
  };
  std::vector<std::thread> threads;
  threads.reserve(count);
  try {
    for (size_t number = 1; number < count; ++number) threads.emplace_back(guarded, number);
  } catch (const std::system_error&) {
    // Those that did start share all the work.
  }
  guarded(0);
  for (std::thread& thread : threads) thread.join();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace keras_bpe
