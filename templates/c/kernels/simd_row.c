/* ---- One row with SIMD: a register holds one split from each of many trees ----
 *
 * A lane starts at the code of its tree's first leaf. It moves to a split's `middle` leaf if it is
 * at that split's `first` leaf and the row goes right. AVX2 emulates a register with two halves. */

#if NAME_VECTOR_BYTES == 64 && (NAME_RANK_BYTES == 2 || defined(__AVX512VBMI__))
#define NAME_HAS_SIMD_ROW 1

typedef __m512i NAME_register;

#define NAME_zero_lanes _mm512_setzero_si512
#define NAME_store_lanes _mm512_storeu_si512
#define NAME_or_lanes(lanes, address) ((lanes) | _mm512_loadu_si512(address))
#define NAME_prepare_ranks(ranks) ((void)0)

#if NAME_RANK_BYTES == 1
#define NAME_LANE_INTRINSIC(operation, suffix) _mm512_##operation##8##suffix
#else
#define NAME_LANE_INTRINSIC(operation, suffix) _mm512_##operation##16##suffix
#endif
#define NAME_LANES (64 / NAME_RANK_BYTES)

NAME_INLINE __m512i NAME_apply_splits(const NAME_rank *split, const NAME_rank *ranks,
                                      uint64_t right, __m512i leaf) {
    const __m512i column = _mm512_loadu_si512(split);
    const __m512i low = _mm512_loadu_si512(split + NAME_LANES);
    const __m512i span = _mm512_loadu_si512(split + 2 * NAME_LANES);
    const __m512i middle = _mm512_loadu_si512(split + 3 * NAME_LANES);
    const __m512i rank =
        NAME_permute_table(ranks, NAME_RANK_REGISTER_PAIRS, column, NAME_RANK_BYTES);
    right |= NAME_LANE_INTRINSIC(cmplt_epu, _mask)(NAME_LANE_INTRINSIC(sub_epi, )(rank, low), span);
#if NAME_IS_SYMMETRIC
    return NAME_LANE_INTRINSIC(mask_add_epi, )(leaf, right, leaf, middle);
#else
    const __m512i first = _mm512_loadu_si512(split + 4 * NAME_LANES);
    const uint64_t move_mask = NAME_LANE_INTRINSIC(mask_cmpeq_epi, _mask)(right, leaf, first);
    return NAME_LANE_INTRINSIC(mask_mov_epi, )(leaf, move_mask, middle);
#endif
}

#elif NAME_VECTOR_BYTES == 32 && NAME_RANK_BYTES == 1 && NAME_SPLIT_COLUMNS <= 128
#define NAME_HAS_SIMD_ROW 1
#define NAME_LANES 64
#define NAME_SHUFFLE_COUNT ((NAME_SPLIT_COLUMNS + 15) / 16)

typedef unsigned char NAME_half_register NAME_VECTOR;
typedef uint64_t NAME_uint64_vector NAME_VECTOR;
typedef struct {
    NAME_half_register half[2];
} NAME_register;

/* Select from 16 bytes; a negative index gives 0. The built-in avoids including a large header. */
NAME_INLINE NAME_half_register NAME_shuffle(uint64_t low, uint64_t high,
                                            NAME_half_register indices) {
    typedef char byte_vector NAME_VECTOR;
    const NAME_uint64_vector table = {low, high, low, high};
    return (NAME_half_register)__builtin_ia32_pshufb256((byte_vector)table, (byte_vector)indices);
}

NAME_INLINE NAME_half_register NAME_load_half(const void *address, int half_index) {
    NAME_half_register half;
    memcpy(&half, (const char *)address + 32 * half_index, sizeof half);
    return half;
}

NAME_INLINE NAME_register NAME_zero_lanes(void) {
    const NAME_half_register zero = {0};
    const NAME_register result = { {zero, zero}};
    return result;
}

NAME_INLINE void NAME_store_lanes(void *address, NAME_register lanes) {
    NAME_UNROLL
    for (int h = 0; h < 2; h++) memcpy((char *)address + 32 * h, &lanes.half[h], 32);
}

NAME_INLINE NAME_register NAME_or_lanes(NAME_register lanes, const void *address) {
    NAME_UNROLL
    for (int h = 0; h < 2; h++) lanes.half[h] |= NAME_load_half(address, h);
    return lanes;
}

/* XOR each 16 ranks with the previous 16, so that the XOR of all shuffles selects any rank. */
NAME_INLINE void NAME_prepare_ranks(NAME_rank *ranks) {
    for (size_t c = 16 * NAME_SHUFFLE_COUNT - 1; c >= 16; c--) ranks[c] ^= ranks[c - 16];
}

/* Return all ones in each lane whose bit is set in `bits`. */
NAME_INLINE NAME_half_register NAME_expand_mask(uint32_t bits) {
    const uint64_t ones = 0x0101010101010101u, bit_pattern = 0x8040201008040201u;
    const NAME_uint64_vector indices = {0, ones, 2 * ones, 3 * ones},
                             lane_bits = {bit_pattern, bit_pattern, bit_pattern, bit_pattern};
    return (NAME_half_register)((NAME_shuffle(bits, 0, (NAME_half_register)indices) &
                                 (NAME_half_register)lane_bits) == (NAME_half_register)lane_bits);
}

NAME_INLINE NAME_register NAME_apply_splits(const NAME_rank *split, const NAME_rank *ranks,
                                            uint64_t set_results, NAME_register leaf) {
    NAME_UNROLL
    for (int h = 0; h < 2; h++) {
        const NAME_half_register column = NAME_load_half(split, h);
        const NAME_half_register low = NAME_load_half(split + NAME_LANES, h);
        const NAME_half_register span = NAME_load_half(split + 2 * NAME_LANES, h);
        const NAME_half_register middle = NAME_load_half(split + 3 * NAME_LANES, h);
        NAME_half_register rank = {0};
        NAME_UNROLL
        for (int i = 0; i < NAME_SHUFFLE_COUNT; i++) {
            uint64_t words[2];
            memcpy(words, ranks + 16 * i, sizeof words);
            rank ^= NAME_shuffle(words[0], words[1], column - (unsigned char)(16 * i));
        }
        NAME_half_register left = (NAME_half_register)(rank - low >= span);
        if (NAME_HAS_SETS) left &= ~NAME_expand_mask((uint32_t)(set_results >> 32 * h));
#if NAME_IS_SYMMETRIC
        leaf.half[h] += middle & ~left;
#else
        const NAME_half_register first = NAME_load_half(split + 4 * NAME_LANES, h);
        leaf.half[h] ^= (NAME_half_register)(leaf.half[h] == first) & ((first ^ middle) & ~left);
#endif
    }
    return leaf;
}
#endif

#ifdef NAME_HAS_SIMD_ROW
#if NAME_HAS_SETS
#define NAME_SET_RESULT(i) set_results[i]
#define NAME_MASKS_PER_VECTOR (64 / sizeof(NAME_lane_mask))

/* For `count` registers of splits, find the lanes whose set-membership condition goes right. */
NAME_INLINE void NAME_evaluate_sets(const NAME_tables *model, const NAME_rank *ranks, size_t first,
                                    size_t count, NAME_lane_mask *set_results) {
    for (size_t i = 0; i < count; i += NAME_MASKS_PER_VECTOR) {
        NAME_register right = NAME_zero_lanes();
        for (const NAME_set_column *column = model->set_columns;
             column < model->set_columns + NAME_SET_COLUMN_COUNT; column++) {
            const size_t mask_index = (size_t)column->first_mask + ranks[column->column];
            right = NAME_or_lanes(right,
                                  model->set_masks + mask_index * NAME_SET_MASK_STRIDE + first + i);
        }
        NAME_store_lanes(set_results + i, right);
    }
}
#else
#define NAME_SET_RESULT(i) 0
#endif

static void NAME_add_row_simd(const NAME_tables *model, NAME_rows row, NAME_sum *sums) {
    NAME_ALIGN_STACK();
    NAME_ALIGNED NAME_rank ranks[NAME_RANK_REGISTER_PAIRS * 2 * NAME_LANES] = {0};
    NAME_ALIGNED NAME_rank leaf_codes[2 * NAME_LANES];
    const NAME_rank *split = model->simd_splits;
    const size_t split_size = (5 - NAME_IS_SYMMETRIC) * NAME_LANES;
    NAME_rank_row(model, row.values, row.column_stride, ranks);
    NAME_prepare_ranks(ranks);
    for (size_t first = 0; first < NAME_TREE_COUNT; first += 2 * NAME_LANES) {
        NAME_register low_codes = NAME_zero_lanes(), high_codes = low_codes;
        const size_t step_count = model->simd_step_counts[first / 2 / NAME_LANES];
#if NAME_HAS_SETS
        NAME_ALIGNED NAME_lane_mask set_results[2 * NAME_LEAF_CAPACITY + NAME_MASKS_PER_VECTOR];
        NAME_evaluate_sets(model, ranks, (size_t)(split - model->simd_splits) / split_size,
                           2 * step_count, set_results);
#endif
        for (size_t i = 0; i < step_count; i++, split += 2 * split_size) {
            low_codes = NAME_apply_splits(split, ranks, NAME_SET_RESULT(2 * i), low_codes);
            high_codes = NAME_apply_splits(split + split_size, ranks, NAME_SET_RESULT(2 * i + 1),
                                           high_codes);
        }
        NAME_store_lanes(leaf_codes, low_codes);
        NAME_store_lanes(leaf_codes + NAME_LANES, high_codes);
        for (size_t t = 0; t < 2 * NAME_LANES && first + t < NAME_TREE_COUNT;
             t += NAME_TREES_PER_PASS) {
            const NAME_tree *tree = model->trees + first + t;
            NAME_UNROLL
            for (size_t i = 0; i < NAME_TREES_PER_PASS; i++) {
                NAME_add_leaf(model, tree, (i << NAME_LEAF_BITS) + leaf_codes[t + i],
                              sums + NAME_OUTPUT_OFFSET(tree));
            }
        }
    }
}
#endif
