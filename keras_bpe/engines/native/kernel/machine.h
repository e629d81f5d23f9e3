// All that depends on the processor or the operating system.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Bytes are read as little-endian words.");

// The build names no processor. Where the loader can choose, a function marked VECTORIZED is
// compiled twice, and the AVX2 version runs if the processor has it.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(KERAS_BPE_PORTABLE)
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORIZED
#endif

#if defined(__x86_64__) && !defined(KERAS_BPE_PORTABLE)
#define KERAS_BPE_AVX2
#include <immintrin.h>
#endif

namespace keras_bpe {

inline uint64_t load_word(const char* bytes) {
  uint64_t word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// The top bit of each byte of a word: set in all that are not ASCII.
constexpr uint64_t kTopBits = 0x8080808080808080;

template <class T>
using Allocation = std::unique_ptr<T[], void (*)(void*)>;

// Memory for a table that is read at random, where huge pages spare most address translations.
template <class T>
Allocation<T> allocate_table(size_t count) {
  constexpr size_t kHugePage = size_t{1} << 21;
  const size_t size = (count * sizeof(T) + kHugePage - 1) / kHugePage * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, kHugePage, size) != 0) throw std::bad_alloc();
#ifdef __linux__
  madvise(memory, size, MADV_HUGEPAGE);
#endif
  return {static_cast<T*>(memory), std::free};
}

}  // namespace keras_bpe
