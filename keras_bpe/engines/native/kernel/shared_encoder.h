// An Encoder that Python's threads can call at the same time.
#pragma once

#include <algorithm>
#include <optional>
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

  // Returns the ids and the row splits, then the starts and ends if `spans` are asked for.
  py::tuple encode(const py::tuple& texts, const Array<bool>& allowed,
                   std::optional<SpanUnit> spans, size_t threads) {
    Rows rows = encode_documents(to_documents(texts), allowed.data(), spans, threads);
    const auto ids = to_array(std::move(rows.ids));
    const auto row_splits = to_array(std::move(rows.row_splits));
    if (!spans) return py::make_tuple(ids, row_splits);
    return py::make_tuple(ids, row_splits, to_array(std::move(rows.starts)),
                          to_array(std::move(rows.ends)));
  }

  py::list encode_one(py::handle text, const Array<bool>& allowed) {
    const Rows rows = encode_documents({to_document(text, 0)}, allowed.data(), std::nullopt, 1);
    return to_list(rows.ids.data(), rows.ids.size());
  }

  // Returns a list for each text, of `(piece, whether it is an added token, ids)`.
  py::list encode_by_piece(const Pretokenizer& pretokenizer, const py::tuple& texts,
                           const Array<bool>& allowed) {
    py::list rows, row;
    const auto add = [&](std::string_view piece, bool is_added, const int32_t* ids, size_t count) {
      row.append(py::make_tuple(py::bytes(piece), is_added, to_list(ids, count)));
    };
    const auto on_piece = [&](std::string_view piece, const int32_t* ids, size_t count) {
      add(piece, false, ids, count);
    };
    const auto on_follower = [&](const Follower& follower) {
      if (follower.is_token()) add(follower.match, true, &follower.id, 1);
      if (follower.ends_row()) rows.append(std::exchange(row, py::list()));
    };
    const std::vector<Document> documents = to_documents(texts);
    Loan loan(*this, 1);
    until_a_signal_raises([&](Interruption& interruption) {
      const Request request = {documents, allowed.data(), std::nullopt, interruption};
      encoder_.encode_by_piece(pretokenizer, request, loan.workers, on_piece, on_follower);
    });
    return rows;
  }

 private:
  static constexpr size_t kLeastShare = 1 << 17;  // Less text is not worth starting a thread.
  // Less text is done sooner than another thread would give the GIL back.
  static constexpr size_t kLeastWithoutGil = 1 << 10;

  // Calls at the same time share the cores, but each gets at least its own thread.
  struct Loan {
    Loan(SharedEncoder& lender, size_t wanted)
        : lender(lender), workers(wanted - std::min(lender.lent(), wanted - 1)) {
      lender.lent_ += workers.size();
      for (auto& worker : workers) {
        if (lender.idle_.empty()) break;
        worker = std::move(lender.idle_.back());
        lender.idle_.pop_back();
      }
    }

    ~Loan() {
      lender.lent_ -= std::min(lender.lent_, workers.size());
      for (auto worker = workers.rbegin(); worker != workers.rend(); ++worker) {
        if (!*worker) continue;
        (*worker)->release_large_buffers();
        lender.idle_.push_back(std::move(*worker));
      }
    }

    SharedEncoder& lender;
    Encoder::Workers workers;
  };

  // A forked process has none of the threads that its parent had lent workers to.
  size_t lent() {
    if (lent_ > 0 && getpid() != process_) lent_ = 0, process_ = getpid();
    return lent_;
  }

  Rows encode_documents(const std::vector<Document>& documents, Allowed allowed,
                        std::optional<SpanUnit> spans, size_t threads) {
    size_t length = 0;
    for (const Document& document : documents) length += document.length();
    Loan loan(*this,
              std::min({threads, 1 + length / kLeastShare, std::max<size_t>(documents.size(), 1)}));
    Rows rows;
    until_a_signal_raises([&](Interruption& interruption) {
      std::optional<WithoutGil> unlocked;
      if (length + documents.size() >= kLeastWithoutGil) unlocked.emplace();
      rows = encoder_.encode({documents, allowed, spans, interruption}, loan.workers);
    });
    return rows;
  }

  Encoder encoder_;
  Encoder::Workers idle_;
  size_t lent_ = 0;
  pid_t process_ = getpid();
};

}  // namespace keras_bpe
