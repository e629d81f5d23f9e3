// An Encoder that any threads can call at the same time.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <utility>

#include "encoder.h"

namespace keras_bpe {

// Of all encoders. A forked process has none of its parent's threads.
inline std::atomic<ptrdiff_t> busy_threads = 0;
inline const int kForgetsThemInAFork = pthread_atfork(nullptr, nullptr, [] { busy_threads = 0; });

// Lends each call the workers that are idle. There is no lock, which a fork could leave held.
class SharedEncoder {
 public:
  explicit SharedEncoder(Encoder encoder) : encoder_(std::move(encoder)) {}
  SharedEncoder(const SharedEncoder&) = delete;

  ~SharedEncoder() {
    for (const auto& place : idle_) delete place.load();
  }

  // Calls `use(rows)`. They lie in the workers' memory, so they do not outlive that call.
  template <class Use>
  void encode(const Request& request, size_t threads, Use use) {
    Loan loan(*this, std::min(threads, 1 + length_of(request.documents) / kLeastShare));
    use(encoder_.encode(request, loan.workers));
  }

  // Returns `use(tokens)`.
  template <class Use>
  auto encode_short(const Document& document, Allowed allowed, std::optional<SpanUnit> spans,
                    Use use) {
    std::unique_ptr<Encoder::Worker> worker = take();
    auto result = use(encoder_.encode_short(document, allowed, spans, worker));
    keep(std::move(worker));
    return result;
  }

  template <class OnPiece, class OnBoundary>
  void encode_by_piece(const Pretokenizer& pretokenizer, const Request& request, OnPiece on_piece,
                       OnBoundary on_boundary) {
    Loan loan(*this, 1);
    encoder_.encode_by_piece(pretokenizer, request, loan.workers, on_piece, on_boundary);
  }

 private:
  static constexpr size_t kMostIdle = 1024;

  // Calls at the same time share the cores, but each gets at least its own thread.
  struct Loan {
    Loan(SharedEncoder& lender, size_t wanted)
        : lender(lender), workers(wanted - std::clamp<ptrdiff_t>(busy_threads, 0, wanted - 1)) {
      busy_threads += workers.size();
      for (auto& worker : workers) worker = lender.take();
    }

    ~Loan() {
      busy_threads -= workers.size();
      for (auto& worker : workers) lender.keep(std::move(worker));
    }

    SharedEncoder& lender;
    Encoder::Workers workers;
  };

  // The first places are used first, so that few caches stay warm.
  std::unique_ptr<Encoder::Worker> take() {
    for (auto& place : idle_) {
      if (!place.load(std::memory_order_relaxed)) continue;
      if (auto* worker = place.exchange(nullptr)) return std::unique_ptr<Encoder::Worker>(worker);
    }
    return nullptr;
  }

  void keep(std::unique_ptr<Encoder::Worker> worker) {
    if (worker) worker->release_large_buffers();
    for (auto place = idle_.begin(); worker && place != idle_.end(); ++place) {
      Encoder::Worker* empty = nullptr;
      if (place->compare_exchange_strong(empty, worker.get())) worker.release();
    }
  }

  Encoder encoder_;
  std::array<std::atomic<Encoder::Worker*>, kMostIdle> idle_ = {};
};

}  // namespace keras_bpe
