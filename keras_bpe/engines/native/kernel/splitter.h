// Cuts the segments of a text into pieces.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "automaton.h"
#include "buffer.h"
#include "machine.h"
#include "masks.h"
#include "symbol_set.h"
#include "text.h"
#include "utf8.h"

namespace keras_bpe {

class Splitter {
 public:
  struct Scratch {
    Buffer<uint32_t> bounds;   // The offset at which each piece starts, and last the text's size.
    Buffer<uint32_t> removed;  // The offsets of the pieces that the rule removes.

   private:
    friend Splitter;
    Buffer<char> symbols;      // One for each character.
    Buffer<uint32_t> offsets;  // Where each character starts.
    Buffer<uint16_t> states;
    std::vector<size_t> segment_ends;
    Masks masks;
  };

  // The arguments are a Program of program.py.
  Splitter(std::vector<uint8_t> symbol_of_point, std::vector<SymbolSets::Members> sets,
           std::vector<Automaton> automata, std::vector<Instruction> instructions, int starts,
           std::optional<int> removed)
      : symbol_of_point_(std::move(symbol_of_point)),
        sets_(std::move(sets)),
        automata_(std::move(automata)),
        instructions_(std::move(instructions)),
        starts_(starts),
        removed_(removed),
        spare_(1 + sets_.size()) {
    for (const Instruction& instruction : instructions_) {
      spare_ = std::max<size_t>(spare_, instruction.out + 1);
    }
  }

  void cut(const Text& text, Scratch& scratch) const {
    const bool by_bytes = symbol_of_point_.empty() || is_all_ascii(text.bytes);
    const size_t count = by_bytes ? read_bytes(text, scratch) : read_characters(text, scratch);
    Masks& masks = scratch.masks;
    // What lies past the text is a segment of its own, so no rule sees it.
    masks.reset(spare_ + 1, count + 1);
    if (!automata_.empty()) scratch.states.reuse(64 * masks.words());  // `run` must not throw.
    std::fill_n(masks[0], masks.words(), 0);
    masks[0][0] = 1;
    for (const size_t end : scratch.segment_ends) masks[0][end / 64] |= uint64_t{1} << end % 64;
    sets_.mark(scratch.symbols.data(), masks);
    masks.words() == Masks::kFewestWords ? run<Masks::kFewestWords>(scratch) : run<0>(scratch);

    const auto write_offsets = [&](uint64_t* mask, Buffer<uint32_t>& out) {
      mask[count / 64] &= ~uint64_t{0} >> (63 - count % 64);
      uint32_t* const room = out.reuse(count + 1);
      uint32_t* const end = select(mask, count / 64 + 1, room);
      const uint32_t* const offsets = scratch.offsets.data();
      for (uint32_t* place = room; !by_bytes && place < end; ++place) *place = offsets[*place];
      out.end_at(end);
    };
    write_offsets(masks[starts_], scratch.bounds);
    scratch.removed.clear();
    if (removed_) write_offsets(masks[*removed_], scratch.removed);
  }

 private:
  static constexpr uint32_t kChunk = 16;

  // For one line, loops of unknown length would take longer to set up than to run.
  template <size_t kKnownWords>
  VECTORIZED void run(Scratch& scratch) const {
    Masks& masks = scratch.masks;
    const size_t words = kKnownWords ? kKnownWords : masks.words();
    for (const Instruction& instruction : instructions_) {
      if (instruction.operation < Operation::kMatch) {
        execute(instruction, masks, words);
      } else if (instruction.operation == Operation::kMatch) {
        automata_[instruction.step].mark(scratch.symbols.data(), masks[instruction.a], words,
                                         scratch.states, masks[instruction.out], masks[spare_]);
      } else {
        std::copy_n(masks[spare_], words, masks[instruction.out]);
      }
    }
  }

  VECTORIZED static bool is_all_ascii(const Buffer<char>& bytes) {
    char all = 0;
    for (size_t at = 0; at < bytes.size(); ++at) all |= bytes.data()[at];
    return is_ascii(all);
  }

  // Each byte is a character, and its own symbol.
  static size_t read_bytes(const Text& text, Scratch& scratch) {
    const size_t count = text.bytes.size();
    std::fill_n(std::copy_n(text.bytes.data(), count, scratch.symbols.reuse(count + 64)), 128, 0);
    scratch.segment_ends.clear();
    for (const Segment& segment : text.segments) scratch.segment_ends.push_back(segment.end);
    return count;
  }

  VECTORIZED size_t read_characters(const Text& text, Scratch& scratch) const {
    char* __restrict symbols = scratch.symbols.reuse(text.bytes.size() + 64);
    uint32_t* __restrict offsets = scratch.offsets.reuse(text.bytes.size());
    const uint8_t* symbol_of_point = symbol_of_point_.data();
    scratch.segment_ends.clear();
    size_t count = 0;
    uint32_t at = 0;
    for (const Segment& segment : text.segments) {
      const std::string_view bytes = text.slice(0, segment.end);
      while (at < bytes.size()) {
        // ASCII characters are their own symbols. Take a chunk for such, and keep what was.
        std::memcpy(symbols + count, &bytes[at], kChunk);
        for (uint32_t index = 0; index < kChunk; ++index) offsets[count + index] = at + index;
        const uint64_t low = load_word(&bytes[at]) & kTopBits;
        const uint64_t high = load_word(&bytes[at] + 8) & kTopBits;
        if ((low | high) == 0 && at + kChunk <= bytes.size()) {
          at += kChunk, count += kChunk;
          continue;
        }
        const uint32_t bits = low ? __builtin_ctzll(low) : high ? 64 + __builtin_ctzll(high) : 128;
        const uint32_t ascii = std::min<uint32_t>(bits / 8, bytes.size() - at);
        at += ascii, count += ascii;
        if (at == bytes.size()) break;
        const auto add = [&](uint32_t point, uint32_t offset) {
          symbols[count] = static_cast<char>(symbol_of_point[point]), offsets[count++] = offset;
        };
        const Character character = character_at(bytes, at);
        add(character.point, at), at += character.width;
        // A lone accent is followed by ASCII again, for which chunks are quicker.
        if (at < bytes.size() && load_word(&bytes[at]) & kTopBits)
          at = visit_some_characters(bytes, at, add);
      }
      scratch.segment_ends.push_back(count);
    }
    std::fill_n(symbols + count, 128, 0);
    std::fill_n(offsets + count, 64, at);
    return count;
  }

  // Writes the places of the set bits, without a branch. For each byte of the mask it writes eight
  // from a table, and keeps as many as the byte has.
  VECTORIZED static uint32_t* select(const uint64_t* mask, size_t words, uint32_t* __restrict out) {
    using Places = uint32_t __attribute__((vector_size(32)));
    alignas(Places) static constexpr auto kPlaces = [] {
      std::array<std::array<uint32_t, 8>, 256> places = {};
      for (uint32_t byte = 0; byte < 256; ++byte) {
        for (uint32_t bit = 0, count = 0; bit < 8; ++bit) {
          if (byte >> bit & 1) places[byte][count++] = bit;
        }
      }
      return places;
    }();
    const auto* const bytes = reinterpret_cast<const uint8_t*>(mask);
    Places first = {}, places;
#pragma GCC unroll 8
    for (size_t at = 0; at < 8 * words; ++at, first += 8) {
      const uint32_t byte = bytes[at];
      std::memcpy(&places, &kPlaces[byte], sizeof places);
      places += first;
      std::memcpy(out, &places, sizeof places);
      out += __builtin_popcount(byte);
    }
    return out;
  }

  std::vector<uint8_t> symbol_of_point_;
  SymbolSets sets_;
  std::vector<Automaton> automata_;
  std::vector<Instruction> instructions_;
  int starts_;
  std::optional<int> removed_;
  size_t spare_;  // A mask that no instruction writes.
};

}  // namespace keras_bpe
