/* ---- Compiler and processor features ----
 *
 * Every code path gives bit-identical results. Define NAME_PORTABLE to select plain C99. */

#if defined(NAME_PORTABLE) || !(defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 8))
#define NAME_VECTOR_BYTES 0
#define NAME_VECTOR
#define NAME_ALIGNED
#define NAME_UNROLL
#define NAME_PREFETCH(address) ((void)(address))
#else
#if defined(__AVX512BW__)
#define NAME_VECTOR_BYTES 64
#include <immintrin.h>
#elif defined(__AVX2__)
#define NAME_VECTOR_BYTES 32
#else
#define NAME_VECTOR_BYTES 16
#endif
#define NAME_VECTOR __attribute__((vector_size(NAME_VECTOR_BYTES)))
#define NAME_ALIGNED __attribute__((aligned(64)))
#ifdef __clang__
#define NAME_UNROLL _Pragma("unroll")
#else
#define NAME_UNROLL _Pragma("GCC unroll 16")
#endif
#define NAME_PREFETCH(address) __builtin_prefetch(address, 0, 2)
#endif

#ifdef __GNUC__
#define NAME_INLINE static inline __attribute__((always_inline, unused))
#define NAME_NOINLINE static __attribute__((noinline, unused)) /* gets every register */
#else
#define NAME_INLINE static inline
#define NAME_NOINLINE static
#endif

/* With AVX, gcc can leave a function's arrays misaligned and then store vectors to them, if it is a
 * leaf function and accesses them only through pointers. This access forces the alignment. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__AVX__)
#define NAME_ALIGN_STACK() \
    do { \
        __attribute__((aligned(64))) char anchor; \
        __asm__ volatile("" : "=m"(anchor)); \
    } while (0)
#else
#define NAME_ALIGN_STACK() ((void)0)
#endif

/* Scalar leaves vectorize across rows, and vector leaves across a row's sums. */
#if NAME_LEAF_WIDTH == 1
#define NAME_SUM_INDEX(row, output_offset) ((size_t)(output_offset) * NAME_BLOCK_ROWS + (row))
#else
#define NAME_SUM_INDEX(row, output_offset) ((size_t)(row) * NAME_SUM_COUNT + (output_offset))
#endif
#define NAME_OUTPUT_OFFSET(tree) \
    (NAME_SUM_COUNT == NAME_LEAF_WIDTH ? (size_t)0 : (size_t)(tree)->output_offset)

/* A strided matrix: column c of row r is `values[r * row_stride + c * column_stride]`. */
typedef struct {
    const NAME_real *values;
    size_t count, row_stride, column_stride;
} NAME_rows;

/* Return at most `max_count` rows, starting at row `first`. */
NAME_INLINE NAME_rows NAME_slice_rows(NAME_rows rows, size_t first, size_t max_count) {
    rows.values += first * rows.row_stride;
    rows.count = rows.count - first < max_count ? rows.count - first : max_count;
    return rows;
}

/* Whether the rows are contiguous in memory, in row-major order. */
NAME_INLINE int NAME_is_contiguous(NAME_rows rows) {
    return rows.column_stride == 1 && (rows.row_stride == NAME_ROW_LENGTH || rows.count == 1);
}

#if NAME_VECTOR_BYTES == 64
/* Look up a register of indices in a table of `pair_count` register pairs, without a gather.
 * Entries and indices have `size` bytes. Excess high bits of an index are ignored. */
NAME_INLINE __m512i NAME_permute_table(const void *table, int pair_count, __m512i index, int size) {
    __m512i selected[8];
    NAME_UNROLL
    for (int i = 0; i < pair_count; i++) {
        const __m512i low = _mm512_loadu_si512((const char *)table + 128 * i);
        const __m512i high = _mm512_loadu_si512((const char *)table + 128 * i + 64);
        selected[i] = size == 8   ? _mm512_permutex2var_epi64(low, index, high)
                      : size == 4 ? _mm512_permutex2var_epi32(low, index, high)
#ifdef __AVX512VBMI__
                      : size == 1 ? _mm512_permutex2var_epi8(low, index, high)
#endif
                                  : _mm512_permutex2var_epi16(low, index, high);
    }
    NAME_UNROLL
    for (int round = 0; round < 3; round++) {
        const int bit = 128 / size << round;
        NAME_UNROLL
        for (int i = 0; i < pair_count >> (round + 1); i++) {
            const __m512i even = selected[2 * i], odd = selected[2 * i + 1];
            if (size == 8) {
                const __mmask8 is_odd = _mm512_test_epi64_mask(index, _mm512_set1_epi64(bit));
                selected[i] = _mm512_mask_mov_epi64(even, is_odd, odd);
            } else if (size == 4) {
                const __mmask16 is_odd = _mm512_test_epi32_mask(index, _mm512_set1_epi32(bit));
                selected[i] = _mm512_mask_mov_epi32(even, is_odd, odd);
            } else if (size == 2) {
                const __mmask32 is_odd =
                    _mm512_test_epi16_mask(index, _mm512_set1_epi16((short)bit));
                selected[i] = _mm512_mask_mov_epi16(even, is_odd, odd);
            } else {
                selected[i] = _mm512_mask_mov_epi8(even, _mm512_movepi8_mask(index), odd);
            }
        }
    }
    return selected[0];
}

/* Distribute the entries of `count` registers round-robin among them. This transposes a square. */
NAME_INLINE void NAME_deinterleave(__m512i *registers, int count, int size) {
    typedef uint16_t uint16_vector NAME_VECTOR;
    const uint16_vector even16 = {0,  2,  4,  6,  8,  10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30,
                                  32, 34, 36, 38, 40, 42, 44, 46, 48, 50, 52, 54, 56, 58, 60, 62};
    const __m512i even =
        size == 8   ? _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14)
        : size == 4 ? _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30)
                    : (__m512i)even16;
    const __m512i odd = even | (size == 2 ? _mm512_set1_epi16(1) : _mm512_set1_epi32(1));
    NAME_UNROLL
    for (int round = 0; round < 4; round++) {
        NAME_UNROLL
        for (int i = 0; i < count; i++) {
            const int other = i | 1 << round;
            if (other == i || other >= count) continue;
            const __m512i pair[2] = {registers[i], registers[other]};
            registers[i] = NAME_permute_table(pair, 1, even, size);
            registers[other] = NAME_permute_table(pair, 1, odd, size);
        }
    }
}
#endif
