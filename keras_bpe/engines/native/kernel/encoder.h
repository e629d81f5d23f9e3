// Encodes a batch of documents, on as many threads as it is given workers.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "piece_encoder.h"
#include "pretokenizer.h"
#include "threads.h"

namespace keras_bpe {

// What goes around each text's ids, and how many of those it keeps.
struct Frame {
  std::vector<int32_t> before;
  std::vector<int32_t> after;
  size_t room;
  bool keep_end;
};

// Row `i` is the ids from `offsets[i]` up to `offsets[i + 1]`.
struct Rows {
  Buffer<int32_t> ids;
  Buffer<int64_t> offsets;
};

class Encoder {
 public:
  // What a thread keeps from call to call.
  class Worker {
    friend Encoder;
    Pretokenizer::Scratch scratch;
    PieceEncoder::Memory memory;
    Buffer<int32_t> ids;
  };
  using Workers = std::vector<std::unique_ptr<Worker>>;

  Encoder(std::shared_ptr<const Pretokenizer> pretokenizer, PieceEncoder piece_encoder)
      : pretokenizer_(std::move(pretokenizer)), piece_encoder_(std::move(piece_encoder)) {}

  // An empty place among the workers gets a new one.
  Rows encode(const std::vector<Document>& documents, const Allowed& allowed, const Frame& frame,
              Workers& workers) const {
    const std::vector<Chunk> chunks = chunks_of(documents);
    std::vector<Place> places(documents.size());
    std::atomic<size_t> next_chunk = 0;
    in_parallel(workers.size(), [&](size_t number) {
      if (!workers[number]) workers[number] = new_worker();
      Worker& worker = *workers[number];
      worker.ids.reuse(0);
      for (size_t index; (index = next_chunk++) < chunks.size();) {
        const Chunk chunk = chunks[index];
        encode_chunk(chunk, allowed, worker, &places[chunk.begin - documents.data()]);
      }
    });
    Rows rows = gather(places, frame);
    for (const auto& worker : workers) {
      if (worker) release_large_buffers(*worker);
    }
    return rows;
  }

 private:
  static constexpr size_t kMostKeptIds = 1 << 21;
  static constexpr size_t kMostKeptText = 1 << 19;  // The split takes some 15 bytes for each.

  // Where a worker has put a document's ids.
  struct Place {
    const Buffer<int32_t>* ids;
    size_t begin;
    size_t count;
  };

  std::unique_ptr<Worker> new_worker() const {
    auto worker = std::make_unique<Worker>();
    piece_encoder_.prepare(worker->memory);
    return worker;
  }

  void encode_chunk(Chunk chunk, const Allowed& allowed, Worker& worker, Place* place) const {
    Buffer<int32_t>& ids = worker.ids;
    size_t begin = ids.size();
    pretokenizer_->run(chunk, allowed, worker.scratch, [&](Pieces pieces, int32_t follower) {
      piece_encoder_.encode(pieces, worker.memory, ids);
      if (follower != kEndOfRow) return ids.push_back(follower);
      *place++ = {&ids, begin, ids.size() - begin};
      begin = ids.size();
    });
  }

  static Rows gather(const std::vector<Place>& places, const Frame& frame) {
    size_t total = places.size() * (frame.before.size() + frame.after.size());
    for (const Place& place : places) total += std::min(place.count, frame.room);
    Rows rows;
    rows.ids.room(total);
    rows.offsets.push_back(0);
    for (const Place& place : places) {
      const size_t count = std::min(place.count, frame.room);
      const size_t skipped = frame.keep_end ? place.count - count : 0;
      rows.ids.append(frame.before.data(), frame.before.size());
      rows.ids.append(place.ids->data() + place.begin + skipped, count);
      rows.ids.append(frame.after.data(), frame.after.size());
      rows.offsets.push_back(rows.ids.size());
    }
    return rows;
  }

  // So that one huge batch or document does not hold its memory for good.
  static void release_large_buffers(Worker& worker) {
    if (worker.ids.capacity() > kMostKeptIds) worker.ids = {};
    const Pretokenizer::Scratch& scratch = worker.scratch;
    if (scratch.text.bytes.capacity() + scratch.rewritten.bytes.capacity() > kMostKeptText) {
      worker.scratch = {};
      worker.memory.respelled = {};
    }
  }

  std::shared_ptr<const Pretokenizer> pretokenizer_;
  PieceEncoder piece_encoder_;
};

}  // namespace keras_bpe
