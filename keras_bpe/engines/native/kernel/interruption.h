// Lets a long call be stopped, as by Ctrl-C.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

namespace keras_bpe {

struct Interrupted : std::exception {};

// One for each call. Only the thread that made it asks whether to stop, and the others follow.
class Interruption {
 public:
  static constexpr std::chrono::milliseconds kInterval{100};

  explicit Interruption(bool (*is_wanted)()) : is_wanted_(is_wanted) {}

  bool poll() {
    if (std::this_thread::get_id() == caller_ && !requested_) {
      const Clock::time_point now = Clock::now();
      if (last_asked_ == Clock::time_point()) last_asked_ = now;  // A short call never asks.
      if (now - last_asked_ >= kInterval) last_asked_ = now, requested_ = is_wanted_();
    }
    return requested_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool (*is_wanted_)();
  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point last_asked_;
  std::atomic<bool> requested_ = false;
};

// One for each thread. It polls seldom enough for inner loops, which then give up and return
// garbage: some compilers lose an exception that leaves a VECTORIZED function.
class StopToken {
 public:
  explicit StopToken(Interruption& interruption) : interruption_(interruption) {}

  bool stopped() const { return stopped_; }

  // Counts `work` more bytes or steps, and says whether to give up.
  bool stops_after(size_t work) {
    if ((work_ += work) >= kWorkBetweenPolls) work_ = 0, stopped_ = interruption_.poll();
    return stopped_;
  }

 private:
  static constexpr size_t kWorkBetweenPolls = 1 << 15;

  Interruption& interruption_;
  size_t work_ = 0;
  bool stopped_ = false;
};

}  // namespace keras_bpe
