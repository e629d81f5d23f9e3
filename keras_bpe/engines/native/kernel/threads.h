// Runs work on several threads. None outlives the call, so the process can fork at any time.
#pragma once

#include <future>
#include <system_error>
#include <vector>

#include "interruption.h"

namespace keras_bpe {

constexpr size_t kLeastShare = 1 << 17;  // Less text is not worth starting a thread.

// Calls `work(0)` here and the other numbers below `count` on new threads, as far as the system
// grants them. Rethrows what one of them threw.
template <class Work>
void in_parallel(size_t count, Interruption& interruption, Work work) {
  std::vector<std::future<void>> others;  // Each waits for its thread when it is destroyed.
  try {
    for (size_t number = 1; number < count; ++number) {
      others.push_back(std::async(std::launch::async, work, number));
    }
  } catch (const std::system_error&) {
    // Those that did start share all the work.
  }
  work(0);
  for (std::future<void>& other : others) {
    while (other.wait_for(Interruption::kInterval) != std::future_status::ready)
      interruption.poll();
    other.get();
  }
  if (interruption.poll()) throw Interrupted();
}

}  // namespace keras_bpe
