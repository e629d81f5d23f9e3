// An Encoder that Python's threads can call at the same time.
#pragma once

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "encoder.h"
#include "gil.h"
#include "python_values.h"

namespace keras_bpe {

// Lends each call the workers that are idle. That happens under the GIL, so there is no lock that
// a fork could leave held.
class SharedEncoder {
 public:
  explicit SharedEncoder(Encoder encoder) : encoder_(std::move(encoder)) {}
  SharedEncoder(const SharedEncoder&) = delete;

  py::tuple encode(const py::tuple& texts, const Array<uint8_t>& allowed, const Frame& frame,
                   size_t threads) {
    const std::vector<Document> documents = to_documents(texts);
    const Allowed flags = to_vector(allowed);
    size_t length = 0;
    for (const Document& document : documents) length += document.length();
    Loan loan(*this, std::min({threads, 1 + length / kLeastShare, 1 + documents.size()}));
    Rows rows;
    {
      const WithoutGil unlocked;
      rows = encoder_.encode(documents, flags, frame, loan.workers);
    }
    return py::make_tuple(to_array(std::move(rows.ids)), to_array(std::move(rows.offsets)));
  }

 private:
  static constexpr size_t kLeastShare = 1 << 17;  // Less text is not worth starting a thread.

  // Calls at the same time share the cores, but each gets at least its own thread.
  struct Loan {
    Loan(SharedEncoder& lender, size_t wanted)
        : lender(lender), workers(wanted - std::min(lender.lent_, wanted - 1)) {
      lender.lent_ += workers.size();
      for (auto& worker : workers) {
        if (lender.idle_.empty()) break;
        worker = std::move(lender.idle_.back());
        lender.idle_.pop_back();
      }
    }

    ~Loan() {
      lender.lent_ -= workers.size();
      std::move(workers.rbegin(), workers.rend(), std::back_inserter(lender.idle_));
    }

    SharedEncoder& lender;
    Encoder::Workers workers;
  };

  Encoder encoder_;
  Encoder::Workers idle_;
  size_t lent_ = 0;
};

}  // namespace keras_bpe
