// Turns ids back into bytes. `Stream` in spec/streaming.py defines it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "buffer.h"
#include "token_bytes.h"
#include "utf8.h"

namespace keras_bpe {

class Decoder {
 public:
  enum Flag : uint8_t { kKnown = 1, kSpecial = 2, kFallbackByte = 4 };

  // `first` is for the token that opens a text, and `later` for all others.
  // The last two are a TextStrip of spec/decoding.py.
  Decoder(TokenBytes first, TokenBytes later, std::vector<uint8_t> flags, bool strips_all_leading,
          std::string trailing)
      : first_(std::move(first)),
        later_(std::move(later)),
        flags_(std::move(flags)),
        strips_all_leading_(strips_all_leading),
        trailing_(std::move(trailing)),
        short_tokens_(flags_.size()) {
    for (size_t id = 0; id < flags_.size(); ++id) {
      const bool fits = flags_[id] == kKnown && later_[id].size() <= sizeof ShortToken::bytes;
      std::memcpy(short_tokens_[id].bytes, later_[id].data(), sizeof ShortToken::bytes);
      short_tokens_[id].size = fits ? later_[id].size() : 0;
    }
  }

  // With `replaces`, drops unknown ids and replaces bad runs of fallback bytes. Other bytes that
  // are not valid UTF-8 are left to the caller.
  template <class Id>
  void decode(const Id* ids, size_t count, bool skips_special, bool replaces,
              Buffer<char>& out) const {
    const uint8_t tested = kKnown | (skips_special ? kSpecial : 0);
    const TokenBytes* table = &first_;
    size_t run_begin = 0, run_tokens = 0;
    out.reuse(6 * count + sizeof(ShortToken) * std::min(count, kAtOnce));
    for (const Id* id = ids; id < ids + count; ++id) {
      if (table == &later_ && run_tokens == 0 &&
          (id = copy_ordinary(id, ids + count, out)) == ids + count)
        break;
      const uint8_t flags = static_cast<uint64_t>(*id) < flags_.size() ? flags_[*id] : 0;
      if ((flags & tested) != kKnown) {
        if (!(flags & kKnown) && !replaces) refuse(*id);
        continue;
      }
      if (replaces && (flags & kFallbackByte)) {
        if (run_tokens++ == 0) run_begin = out.size();
      } else if (run_tokens > 0) {
        end_run(run_begin, std::exchange(run_tokens, 0), out);
      }
      const std::string_view bytes = (*table)[*id];
      out.end_at(copy_few(bytes.data(), bytes.size(), out.room(bytes.size())));
      if (!(strips_all_leading_ && bytes.empty())) table = &later_;
    }
    if (run_tokens > 0) end_run(run_begin, run_tokens, out);
    const char* const end = out.data() + out.size();
    if (!trailing_.empty() && out.size() > 0 && end[-1] == trailing_[0]) out.end_at(end - 1);
  }

 private:
  static constexpr size_t kAtOnce = 128;

  // An ordinary token's bytes. For a long or another one, the size is 0.
  struct ShortToken {
    char bytes[15];
    uint8_t size;
  };

  // Takes one load and one store for each token, up to the first that needs more.
  template <class Id>
  const Id* copy_ordinary(const Id* id, const Id* end, Buffer<char>& text) const {
    const ShortToken* const tokens = short_tokens_.data();
    const uint64_t known = short_tokens_.size();
    end = id + std::min<size_t>(end - id, kAtOnce);
    char* out = text.room(sizeof(ShortToken) * (end - id));
    for (; id < end && static_cast<uint64_t>(*id) < known && tokens[*id].size; ++id) {
      const ShortToken token = tokens[*id];
      std::memcpy(out, &token, sizeof token);
      out += token.size;
    }
    text.end_at(out);
    return id;
  }

  // As in the reference, every token of a run becomes U+FFFD if the run is not valid as a whole.
  static void end_run(size_t begin, size_t tokens, Buffer<char>& out) {
    if (is_valid_utf8({out.data() + begin, out.size() - begin})) return;
    out.end_at(out.data() + begin);
    while (tokens-- > 0) out.end_at(write_character(0xFFFD, out.room(3)));
  }

  [[noreturn]] static void refuse(int64_t id) {
    throw std::invalid_argument("The id " + std::to_string(id) +
                                " is not in the vocabulary. To drop such ids, use decode or "
                                "errors=\"replace\".");
  }

  TokenBytes first_;
  TokenBytes later_;
  std::vector<uint8_t> flags_;
  bool strips_all_leading_;
  std::string trailing_;
  std::vector<ShortToken> short_tokens_;
};

}  // namespace keras_bpe
