// All that depends on the processor or the operating system.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Bytes are read as little-endian words.");

// The build names no processor. Where the loader can choose, a function marked VECTORIZED is
// compiled twice, and the AVX2 version runs if the processor has it.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(KERAS_BPE_PORTABLE)
#if __GNUC__ >= 12  // It knows the level that has the instructions on bits too.
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#endif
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

// The first `count` bytes of a word, up to 8.
constexpr uint64_t low_bytes(size_t count) {
  return count >= 8 ? ~uint64_t{0} : (uint64_t{1} << 8 * count) - 1;
}

// The top bit of each byte of a word: set in all that are not ASCII.
constexpr uint64_t kTopBits = 0x8080808080808080;

// A bit for each of 64 bytes whose `bits` equal `wanted`.
inline uint64_t places_of(char wanted, const char* bytes, char bits = '\xFF') {
  uint64_t places = 0;
#ifdef KERAS_BPE_AVX2
  for (int at = 0; at < 64; at += 16) {
    const __m128i some = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + at));
    const __m128i same = _mm_cmpeq_epi8(some & _mm_set1_epi8(bits), _mm_set1_epi8(wanted));
    places |= uint64_t(_mm_movemask_epi8(same)) << at;
  }
#else
  for (int at = 0; at < 64; ++at) places |= uint64_t{(bytes[at] & bits) == wanted} << at;
#endif
  return places;
}

// Puts a large block on huge pages. They spare its readers most address translations, and its first
// writer all but one in 512 page faults. TensorFlow takes an array that is aligned to 64 bytes
// without copying it.
inline void* allocate_aligned(size_t bytes, size_t least_for_huge_pages) {
  constexpr size_t kHugePage = 1 << 21;
  const size_t unit = bytes < least_for_huge_pages ? 64 : kHugePage;
  const size_t size = (bytes + unit - 1) / unit * unit;
  void* memory = nullptr;
  if (posix_memalign(&memory, unit, size) != 0) throw std::bad_alloc();
#ifdef __linux__
  if (unit == kHugePage) madvise(memory, size, MADV_HUGEPAGE);
#endif
  return memory;
}

// It leaves plain values unset, so that memory is not taken before it is used.
template <class T>
struct TableAllocator {
  using value_type = T;

  static T* allocate(size_t count) {
    return static_cast<T*>(allocate_aligned(count * sizeof(T), 1 << 19));
  }

  static void deallocate(T* memory, size_t) { std::free(memory); }
  static void construct(T* place) { new (place) T; }
  bool operator==(const TableAllocator&) const { return true; }
  bool operator!=(const TableAllocator&) const { return false; }
};

template <class T>
using Table = std::vector<T, TableAllocator<T>>;

}  // namespace keras_bpe
