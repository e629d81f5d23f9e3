// The kernel's work as Python asks for it: without the GIL, and stopped by Ctrl-C.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "decoder.h"
#include "gil.h"
#include "piece_counter.h"
#include "python_values.h"
#include "shared_encoder.h"

namespace keras_bpe {

// Less text is done sooner than another thread would give the GIL back.
constexpr size_t kLeastWithoutGil = 1 << 10;

// Calls `use(rows)`, which may be without the GIL.
template <class Use>
void encode_for_python(SharedEncoder& encoder, const std::vector<Document>& documents,
                       Allowed allowed, std::optional<SpanUnit> spans, size_t threads, Need need,
                       Use use) {
  until_a_signal_raises([&](Interruption& interruption) {
    std::optional<WithoutGil> unlocked;
    if (length_of(documents) + documents.size() >= kLeastWithoutGil) unlocked.emplace();
    encoder.encode({documents, allowed, spans, interruption, need}, threads, use);
  });
}

// Returns the ids and the row splits, then the starts and ends if `spans` are asked for.
inline py::tuple encode(SharedEncoder& encoder, const py::tuple& texts, const Array<bool>& allowed,
                        std::optional<SpanUnit> spans, size_t threads, py::handle need) {
  Tokens tokens;
  Buffer<int64_t> splits;
  const auto gather = [&](const Rows& rows) {
    splits.end_at(rows.write_splits(splits.room(rows.size() + 1)));
    tokens.ids = rows.take(&Tokens::ids);
    if (!spans) return;
    tokens.starts = rows.take(&Tokens::starts);
    tokens.ends = rows.take(&Tokens::ends);
  };
  encode_for_python(encoder, to_documents(texts), allowed.data(), spans, threads, to_need(need),
                    gather);
  const auto ids = to_array(std::move(tokens.ids));
  const auto row_splits = to_array(std::move(splits));
  if (!spans) return py::make_tuple(ids, row_splits);
  return py::make_tuple(ids, row_splits, to_array(std::move(tokens.starts)),
                        to_array(std::move(tokens.ends)));
}

// Returns a list for each text, of `(piece, whether it is an added token, ids)`.
inline py::list encode_by_piece(SharedEncoder& encoder, const Pretokenizer& pretokenizer,
                                const py::tuple& texts, const Array<bool>& allowed) {
  py::list rows, row;
  const auto add = [&](std::string_view piece, bool is_added, const int32_t* ids, size_t count) {
    row.append(py::make_tuple(py::bytes(piece), is_added, to_list(ids, count)));
  };
  const auto on_piece = [&](std::string_view piece, const int32_t* ids, size_t count) {
    add(piece, false, ids, count);
  };
  const auto on_boundary = [&](const Boundary& boundary) {
    if (boundary.is_token()) add(boundary.match, true, &boundary.id, 1);
    if (boundary.ends_row()) rows.append(std::exchange(row, py::list()));
  };
  const std::vector<Document> documents = to_documents(texts);
  until_a_signal_raises([&](Interruption& interruption) {
    const Request request = {documents, allowed.data(), std::nullopt, interruption};
    encoder.encode_by_piece(pretokenizer, request, on_piece, on_boundary);
  });
  return rows;
}

// Takes the documents in batches, so that they need not all be in memory.
inline void count_pieces(const Pretokenizer& pretokenizer, const py::iterable& batches,
                         const Array<bool>& allowed, size_t threads, py::dict counts) {
  PieceCounter counter(pretokenizer, threads);
  for (const py::handle batch : batches) {
    const py::tuple texts(py::reinterpret_borrow<py::object>(batch));
    const std::vector<Document> documents = to_documents(texts);
    until_a_signal_raises([&](Interruption& interruption) {
      const WithoutGil unlocked;
      counter.add(documents, allowed.data(), interruption);
    });
  }
  std::move(counter).total().for_each(
      [&](std::string_view piece, int64_t count) { counts[py::bytes(piece)] = count; });
}

// Gives `str` if it `replaces` errors, and else `bytes`.
template <class Id>
py::object decode(const Decoder& decoder, const Id* ids, size_t count, bool skips_special,
                  bool replaces) {
  Buffer<char> text;
  decoder.decode(ids, count, skips_special, replaces, text);
  if (!replaces) return py::bytes(text.data(), text.size());
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), text.size(), "replace");
  if (!decoded) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(decoded);
}

}  // namespace keras_bpe
