// Encodes a batch of documents, on as many threads as it is given workers.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "excerpts.h"
#include "piece_encoder.h"
#include "pretokenizer.h"
#include "rows.h"
#include "seams.h"
#include "spans.h"
#include "threads.h"

namespace keras_bpe {

struct Request {
  const std::vector<Document>& documents;
  Allowed allowed;
  std::optional<SpanUnit> spans;
  Interruption& interruption;
  Need need = {};  // Only without spans.
};

class Encoder {
 public:
  // What a thread keeps from call to call.
  class Worker {
   public:
    // So that one huge batch or document does not hold its memory for good.
    void release_large_buffers() {
      if (tokens.capacity() > kMostKeptValues) tokens = {};
      if (scratch.capacity() > kMostKeptText) scratch = {}, memory.scratch = {};
    }

   private:
    friend Encoder;
    static constexpr size_t kMostKeptValues = 1 << 22;
    static constexpr size_t kMostKeptText = 1 << 19;  // The split takes some 15 bytes for each.

    Pretokenizer::Scratch scratch;
    PieceEncoder::Memory memory;
    Tokens tokens;
    Buffer<size_t> piece_ends;
  };
  using Workers = std::vector<std::unique_ptr<Worker>>;

  Encoder(std::shared_ptr<const Pretokenizer> pretokenizer, PieceEncoder piece_encoder, Seams seams,
          std::vector<std::string> markers, Trim trim, CharSet whitespace)
      : pretokenizer_(std::move(pretokenizer)),
        piece_encoder_(std::move(piece_encoder)),
        seams_(std::move(seams)),
        markers_(std::move(markers)),
        trim_(trim),
        whitespace_(std::move(whitespace)) {}

  // An empty place among the workers gets a new one.
  Rows encode(const Request& request, Workers& workers) const {
    for (const auto& worker : workers) {
      if (worker) worker->tokens.clear();
    }
    // Spans count from the start of their document, so with them it stays whole.
    if (request.spans) return Rows(encode_parts(request.documents, request, workers));
    const auto divide_and_encode = [&](const std::vector<Document>& documents) {
      return encode_parts(seams_.parts_of(documents, request.interruption), request, workers);
    };
    if (request.need.count == 0) return Rows(divide_and_encode(request.documents));
    return Rows(Excerpts(seams_, markers_, request.need)
                    .places(request.documents, request.interruption, divide_and_encode));
  }

  // The same for one short document, with none of the bookkeeping. The tokens lie in the worker.
  const Tokens& encode_short(const Document& document, Allowed allowed,
                             std::optional<SpanUnit> spans, std::unique_ptr<Worker>& place) const {
    static const std::vector<Document> kNone;
    Worker& worker = prepared(place);
    worker.tokens.clear();
    Interruption never([] { return false; });
    StopToken stop(never);
    Place row;
    encode_chunk({&document, &document + 1}, {kNone, allowed, spans, never}, worker, stop, &row);
    return worker.tokens;
  }

  // Calls `on_piece(text, ids, count)` and `on_boundary(boundary)` in the order of the text. The
  // `pretokenizer` is one that takes no shortcuts, so that its pieces are the model's own.
  template <class OnPiece, class OnBoundary>
  void encode_by_piece(const Pretokenizer& pretokenizer, const Request& request, Workers& workers,
                       OnPiece on_piece, OnBoundary on_boundary) const {
    Worker& worker = prepared(workers[0]);
    worker.tokens.clear();
    StopToken stop(request.interruption);
    Buffer<int32_t>& ids = worker.tokens.ids;
    for (const Chunk chunk : chunks_of(request.documents)) {
      pretokenizer.cut(chunk, request.allowed, /*trace=*/true, worker.scratch);
      worker.scratch.for_each_segment([&](Pieces pieces, const Boundary& boundary) {
        for (size_t index = 0; index < pieces.count; ++index) {
          ids.clear();
          encode_pieces(pieces.slice(index, 1), worker, stop, nullptr);
          on_piece(pieces[index], ids.data(), ids.size());
        }
        on_boundary(boundary);
      });
    }
  }

 private:
  static constexpr size_t kPiecesAtOnce = 1 << 12;

  Worker& prepared(std::unique_ptr<Worker>& worker) const {
    if (!worker) {
      worker = std::make_unique<Worker>();
      piece_encoder_.prepare(worker->memory);
      worker->tokens.clear();
    }
    return *worker;
  }

  std::vector<Place> encode_parts(const std::vector<Document>& parts, const Request& request,
                                  Workers& workers) const {
    const std::vector<Chunk> chunks = chunks_of(parts);
    std::vector<Place> places(parts.size());
    std::atomic<size_t> next_chunk = 0;
    // Excerpts may be far shorter than the documents for which the workers were lent.
    const size_t length = length_of(parts),
                 threads = std::min(workers.size(), 1 + length / kLeastShare);
    in_parallel(std::min(threads, chunks.size()), request.interruption, [&](size_t number) {
      Worker& worker = prepared(workers[number]);
      // Growing would copy the ids. Room that is never written takes no memory.
      worker.tokens.ids.room(length / threads / 2);
      StopToken stop(request.interruption);
      for (size_t index; (index = next_chunk++) < chunks.size();) {
        Place* const place = &places[chunks[index].begin - parts.data()];
        encode_chunk(chunks[index], request, worker, stop, place);
      }
    });
    return places;
  }

  void encode_chunk(Chunk chunk, const Request& request, Worker& worker, StopToken& stop,
                    Place* place) const {
    Tokens& tokens = worker.tokens;
    pretokenizer_->cut(chunk, request.allowed, request.spans.has_value(), worker.scratch);
    if (!request.spans && has_short_plain_rows(chunk, worker))
      return encode_together(chunk, worker, stop, place);
    std::optional<RowSpans> spans;
    size_t row = 0, row_begin = tokens.ids.size();
    worker.scratch.for_each_segment([&](Pieces pieces, const Boundary& boundary) {
      if (request.spans && !spans) spans = spans_of(worker.scratch.original(), row, *request.spans);
      for (size_t at = 0; at < pieces.count; at += kPiecesAtOnce) {
        const Pieces some = pieces.slice(at, kPiecesAtOnce);
        spans ? encode_with_spans(some, worker, stop, *spans)
              : encode_pieces(some, worker, stop, nullptr);
      }
      if (boundary.is_token()) {
        tokens.ids.push_back(boundary.id);
        if (spans) tokens.add_span(spans->of(boundary.source, /*is_added=*/true));
      } else if (boundary.ends_row()) {
        place[row] = {&tokens, row_begin, tokens.ids.size() - row_begin, chunk.begin[row].row()};
        ++row;
        row_begin = tokens.ids.size();
        spans.reset();
      }
    });
    if (stop.stops_after(worker.scratch.text().bytes.size())) throw Interrupted();
  }

  // Lines or words, without an added token. Each would be too short to hide any wait for memory.
  // A chunk of several rows is small, and so is `piece_ends`.
  static bool has_short_plain_rows(Chunk chunk, const Worker& worker) {
    const size_t rows = chunk.end - chunk.begin;
    return rows > 8 && worker.scratch.text().segments.size() == rows;
  }

  void encode_together(Chunk chunk, Worker& worker, StopToken& stop, Place* place) const {
    const Pieces all = worker.scratch.all_pieces();
    size_t* const ends = worker.piece_ends.reuse(all.count + 1);
    ends[0] = worker.tokens.ids.size();
    encode_pieces(all, worker, stop, ends + 1);
    worker.scratch.for_each_segment([&](Pieces pieces, const Boundary&) {
      const size_t* const own = ends + (pieces.bounds - all.bounds);
      *place++ = {&worker.tokens, own[0], own[pieces.count] - own[0], chunk.begin++->row()};
    });
  }

  void encode_pieces(Pieces pieces, Worker& worker, StopToken& stop, size_t* piece_ends) const {
    piece_encoder_.encode(pieces, worker.memory, stop, worker.tokens.ids, piece_ends);
    if (stop.stops_after(pieces.count)) throw Interrupted();
  }

  void encode_with_spans(Pieces pieces, Worker& worker, StopToken& stop, RowSpans& spans) const {
    Tokens& tokens = worker.tokens;
    const Origins& origins = worker.scratch.text().origins;
    size_t begin = tokens.ids.size();
    const Span all = {pieces.bounds[0], pieces.bounds[pieces.count]};
    if (const uint16_t* sizes = piece_encoder_.token_sizes(); sizes && origins.is_copied(all)) {
      encode_pieces(pieces, worker, stop, nullptr);
      const size_t count = tokens.ids.size() - begin;
      spans.of_neighbours(origins.source_of(all).begin, tokens.ids.data() + begin, count, sizes,
                          tokens.starts.room(count), tokens.ends.room(count));
      tokens.starts.end_at(tokens.starts.data() + tokens.ids.size());
      tokens.ends.end_at(tokens.ends.data() + tokens.ids.size());
      return;
    }
    size_t piece_ends[kPiecesAtOnce];
    encode_pieces(pieces, worker, stop, piece_ends);
    for (size_t index = 0; index < pieces.count; begin = piece_ends[index++]) {
      const uint32_t offset = pieces.bounds[index];
      const auto add = [&](Span within) {
        const Span source = origins.source_of({offset + within.begin, offset + within.end});
        tokens.add_span(spans.of(source, /*is_added=*/false));
      };
      piece_encoder_.locate(pieces[index], tokens.ids.data() + begin, piece_ends[index] - begin,
                            worker.memory, add);
    }
  }

  RowSpans spans_of(const Text& original, size_t row, SpanUnit unit) const {
    const uint32_t begin = row == 0 ? 0 : original.segments[row - 1].end;
    return {original.slice(begin, original.segments[row].end), begin, unit, trim_, whitespace_};
  }

  std::shared_ptr<const Pretokenizer> pretokenizer_;
  PieceEncoder piece_encoder_;
  Seams seams_;
  Markers markers_;
  Trim trim_;
  CharSet whitespace_;
};

}  // namespace keras_bpe
