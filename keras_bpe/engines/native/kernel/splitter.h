// Cuts the segments of a text into pieces.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "automaton.h"
#include "buffer.h"
#include "characters.h"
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
    Characters characters;
    Buffer<uint16_t> states;
    Masks masks;
  };

  // The arguments are a Program of program.py.
  Splitter(CharacterReader reader, std::vector<SymbolSets::Members> sets,
           std::vector<Automaton> automata, std::vector<Instruction> instructions, int starts,
           std::optional<int> removed)
      : reader_(std::move(reader)),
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
    const bool by_bytes = reader_.symbol_of_point.empty() || is_all_ascii(text.bytes);
    Characters& characters = scratch.characters;
    by_bytes ? reader_.read_bytes(text, characters) : reader_.read(text, characters);
    const size_t count = characters.count;
    Masks& masks = scratch.masks;
    // What lies past the text is a segment of its own, so no rule sees it.
    masks.reset(spare_ + 1, count + 1);
    if (!automata_.empty()) scratch.states.reuse(64 * masks.words());  // `run` must not throw.
    std::fill_n(masks[0], masks.words(), 0);
    masks[0][0] = 1;
    for (const size_t end : characters.segment_ends) masks[0][end / 64] |= uint64_t{1} << end % 64;
    sets_.mark(characters.symbols.data(), masks);
    masks.words() == Masks::kFewestWords ? run<Masks::kFewestWords>(scratch) : run<0>(scratch);
    for (size_t at = 0; !by_bytes && at <= count / 64; ++at)
      masks[starts_][at] |= characters.apart.data()[at];

    const auto write_offsets = [&](uint64_t* mask, Buffer<uint32_t>& out) {
      mask[count / 64] &= ~uint64_t{0} >> (63 - count % 64);
      uint32_t* const room = out.reuse(count + 1);
      uint32_t* const end = select(mask, count / 64 + 1, room);
      const uint32_t* const offsets = characters.offsets.data();
      for (uint32_t* place = room; !by_bytes && place < end; ++place) *place = offsets[*place];
      out.end_at(end);
    };
    write_offsets(masks[starts_], scratch.bounds);
    scratch.removed.clear();
    if (removed_) write_offsets(masks[*removed_], scratch.removed);
  }

 private:
  // For one line, loops of unknown length would take longer to set up than to run.
  template <size_t kKnownWords>
  VECTORIZED void run(Scratch& scratch) const {
    Masks& masks = scratch.masks;
    const char* const symbols = scratch.characters.symbols.data();
    const size_t words = kKnownWords ? kKnownWords : masks.words();
    for (const Instruction& instruction : instructions_) {
      if (instruction.operation < Operation::kMatch) {
        execute(instruction, masks, words);
      } else if (instruction.operation == Operation::kMatch) {
        automata_[instruction.step].mark(symbols, masks[instruction.a], words, scratch.states,
                                         masks[instruction.out], masks[spare_]);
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

  CharacterReader reader_;
  SymbolSets sets_;
  std::vector<Automaton> automata_;
  std::vector<Instruction> instructions_;
  int starts_;
  std::optional<int> removed_;
  size_t spare_;  // A mask that no instruction writes.
};

}  // namespace keras_bpe
