/* ---- Bit-sliced batches: a bitset of 512 rows is 64 bytes, and a split is an AND and an OR ----
 *
 * 1. A column's ranks are transposed to one bitset per bit. From those follow, for each rank, the
 *    rows of at least that rank, which a threshold sends right. Other conditions XOR several.
 * 2. With a tree's leaves numbered from the left, each split gives the rows that end at or beyond
 *    the first leaf of its right child.
 * 3. XORs of those bitsets are the bits of each row's leaf index, as a Gray code. In a symmetric
 *    tree, the bitsets of the conditions are those bits.
 * 4. The leaves are added in tree order, so the sums equal those of a plain traversal. */

#define NAME_RANK_STRIDE (NAME_BLOCK_ROWS + 64) /* a power of two would cause cache conflicts */

typedef uint64_t NAME_word NAME_VECTOR;

#define NAME_BITSET_WORDS (NAME_BLOCK_ROWS / 8 / sizeof(NAME_word))
#define NAME_FOR_EACH_WORD NAME_UNROLL for (size_t w = 0; w < NAME_BITSET_WORDS; w++)

typedef NAME_word NAME_bitset[NAME_BITSET_WORDS];

/* The tables store bitset offsets in units of 8 bytes, which an addressing mode scales for free. */
#define NAME_BITSET_AT(bitsets, offset) \
    ((NAME_word *)(void *)((char *)(bitsets) + 8 * (size_t)(offset)))

/* One byte per row or, once transposed, one bitset of rows per bit. */
typedef union {
    NAME_bitset bit[8];
    unsigned char byte[NAME_BLOCK_ROWS];
} NAME_row_bytes;

typedef struct {
    NAME_bitset bitsets[NAME_BITSET_COUNT];
    NAME_bitset at_or_beyond[NAME_TREES_PER_PASS][NAME_LEAF_CAPACITY + 1];
    NAME_row_bytes leaf_codes[NAME_TREES_PER_PASS];
    NAME_rank ranks[NAME_SPLIT_COLUMNS * NAME_RANK_STRIDE];
    NAME_sum sums[NAME_BLOCK_ROWS * NAME_SUM_COUNT];
    unsigned char is_invalid[NAME_BLOCK_ROWS];
} NAME_workspace;

/* Exchange bit i of word j with bit j of word i, in every byte. This is its own inverse. */
NAME_INLINE void NAME_transpose(NAME_word *words) {
    static const uint64_t masks[] = {0x5555555555555555u, 0x3333333333333333u, 0x0f0f0f0f0f0f0f0fu};
    NAME_UNROLL
    for (int round = 0; round < 3; round++) {
        const int distance = 1 << round;
        NAME_UNROLL
        for (int i = 0; i < 8; i++) {
            if (i & distance) continue;
            NAME_word swap_mask = ((words[i] >> distance) ^ words[i + distance]) & masks[round];
            words[i + distance] ^= swap_mask;
            words[i] ^= swap_mask << distance;
        }
    }
}

/* For each v below `end`, fill `at_least[v]` with the rows whose value in `bits` is at least v. */
NAME_NOINLINE void NAME_build_at_least_bitsets(NAME_bitset *bits, int depth, size_t end,
                                               NAME_bitset *at_least) {
    NAME_ALIGN_STACK();
    memset(at_least[0], 0xff, sizeof(NAME_bitset));
    for (int b = depth - 1; b >= 0; b--) {
        const size_t half = (size_t)1 << b;
        size_t v = half;
        NAME_bitset bit;
        NAME_FOR_EACH_WORD bit[w] = bits[b][w];
        for (; v + half < end; v += 2 * half) {
            NAME_FOR_EACH_WORD at_least[v][w] =
                at_least[v + half][w] | (at_least[v - half][w] & bit[w]);
        }
        if (v < end) {
            NAME_FOR_EACH_WORD at_least[v][w] = at_least[v - half][w] & bit[w];
        }
    }
}

/* With very many bounds, one bitset per rank would overflow the cache. The high and low bits of the
 * ranks then have separate bitsets, and a pair of those gives the rows of at least a given rank. */
#if NAME_IS_FACTORED
#define NAME_COMBINE_PAIR(bitsets, high, low, w) \
    (NAME_BITSET_AT(bitsets + 1, high)[w] | \
     (NAME_BITSET_AT(bitsets, high)[w] & NAME_BITSET_AT(bitsets, low)[w]))
#define NAME_GOES_RIGHT(bitsets, step, w) \
    (NAME_BITSET_AT(bitsets, (step)->condition)[w] ^ \
     NAME_COMBINE_PAIR(bitsets, (step)->high, (step)->low, w))
#else
#define NAME_COMBINE_PAIR(bitsets, first, second, w) \
    (NAME_BITSET_AT(bitsets, first)[w] ^ NAME_BITSET_AT(bitsets, second)[w])
#define NAME_GOES_RIGHT(bitsets, step, w) NAME_BITSET_AT(bitsets, (step)->condition)[w]
#endif

/* Write the bitsets of one column's ranks to `bitset`, and return their end. */
NAME_INLINE NAME_bitset *NAME_build_rank_bitsets(const NAME_column *column, const NAME_rank *ranks,
                                                 NAME_bitset *bitset) {
    NAME_bitset bits[8 * NAME_RANK_BYTES];
    NAME_UNROLL
    for (int byte_index = 0; byte_index < NAME_RANK_BYTES; byte_index++) {
        NAME_row_bytes bytes;
        if (8 * byte_index >= column->depth) continue;
        for (size_t row = 0; row < NAME_BLOCK_ROWS; row++) {
            bytes.byte[row] = (unsigned char)(ranks[row] >> 8 * byte_index);
        }
        for (size_t w = 0; w < NAME_BITSET_WORDS; w++) {
            NAME_word words[8];
            NAME_UNROLL
            for (int i = 0; i < 8; i++) words[i] = bytes.bit[i][w];
            NAME_transpose(words);
            NAME_UNROLL
            for (int i = 0; i < 8; i++) bits[8 * byte_index + i][w] = words[i];
        }
    }
    const int low_bits = NAME_IS_FACTORED * column->depth / 2;
    const size_t high_count = ((size_t)column->bound_count >> low_bits) + 1;
    NAME_build_at_least_bitsets(bits + low_bits, column->depth - low_bits, high_count, bitset);
    bitset += high_count;
#if NAME_IS_FACTORED
    memset(bitset++, 0, sizeof(NAME_bitset));
    NAME_build_at_least_bitsets(bits, low_bits, (size_t)1 << low_bits, bitset);
    bitset += (size_t)1 << low_bits;
#endif
    return bitset;
}

NAME_NOINLINE void NAME_build_bitsets(const NAME_tables *model, NAME_workspace *workspace) {
    NAME_bitset *bitset = workspace->bitsets + 2;
    const NAME_operand *operand = model->operands;
    const NAME_run *run = model->runs;
    memset(workspace->bitsets, 0, 2 * sizeof(NAME_bitset));
    for (size_t c = 0; c < NAME_SPLIT_COLUMNS; c++) {
        bitset = NAME_build_rank_bitsets(model->columns + c,
                                         workspace->ranks + c * NAME_RANK_STRIDE, bitset);
        for (const NAME_run *end = run + model->columns[c].run_count; run < end; run++) {
            for (NAME_bitset *last = bitset + run->condition_count; bitset < last; bitset++) {
                NAME_bitset right;
                memset(right, 0, sizeof right);
                for (size_t pair = run->pair_count; pair; pair--, operand += 2) {
                    NAME_FOR_EACH_WORD right[w] ^=
                        NAME_COMBINE_PAIR(workspace->bitsets, operand[0], operand[1], w);
                }
                NAME_FOR_EACH_WORD (*bitset)[w] = right[w];
            }
        }
    }
}

/* Find each row's leaf in the trees of one pass. Return the first step of the next pass. */
NAME_NOINLINE const NAME_step *NAME_find_leaves(const NAME_tree *trees, const NAME_step *step,
                                                NAME_workspace *workspace) {
    NAME_ALIGN_STACK();
#if NAME_IS_SYMMETRIC
    (void)trees;
#else
    const NAME_step *last = step;
    for (size_t t = 0; t < NAME_TREES_PER_PASS; t++) {
        last += trees[t].leaf_count - 1;
        for (size_t leaf = trees[t].leaf_count; leaf < NAME_LEAF_CAPACITY; leaf++) {
            NAME_FOR_EACH_WORD workspace->at_or_beyond[t][leaf][w] = workspace->bitsets[0][w];
        }
    }
    for (; step < last; step++) {
        const NAME_step split = *step; /* a local copy cannot alias the bitsets */
        const NAME_word *first = NAME_BITSET_AT(workspace->at_or_beyond, split.first);
        const NAME_word *end = NAME_BITSET_AT(workspace->at_or_beyond, split.end);
        NAME_word *middle = NAME_BITSET_AT(workspace->at_or_beyond, split.middle);
        NAME_FOR_EACH_WORD middle[w] =
            end[w] | (first[w] & NAME_GOES_RIGHT(workspace->bitsets, &split, w));
    }
#endif
    for (size_t t = 0; t < NAME_TREES_PER_PASS; t++) {
        for (size_t w = 0; w < NAME_BITSET_WORDS; w++) {
            NAME_word bits[8];
            memset(bits, 0, sizeof bits);
            NAME_UNROLL
            for (int b = 0; b < NAME_LEAF_BITS; b++) {
#if NAME_IS_SYMMETRIC
                bits[b] = NAME_GOES_RIGHT(workspace->bitsets, step + t * NAME_LEAF_BITS + b, w);
#else
                NAME_UNROLL
                for (int leaf = 1 << b; leaf < NAME_LEAF_CAPACITY; leaf += 2 << b) {
                    bits[b] ^= workspace->at_or_beyond[t][leaf][w];
                }
#endif
            }
            NAME_transpose(bits);
            NAME_UNROLL
            for (int i = 0; i < 8; i++) workspace->leaf_codes[t].bit[i][w] = bits[i];
        }
    }
    return step + NAME_IS_SYMMETRIC * NAME_TREES_PER_PASS * NAME_LEAF_BITS;
}

{% include "c/kernels/bit_slice_leaves.c" %}

NAME_NOINLINE void NAME_add_block(const NAME_tables *model, NAME_rows rows,
                                  NAME_workspace *workspace) {
    const NAME_step *step = model->steps;
    if (rows.count < NAME_BLOCK_ROWS) memset(workspace->ranks, 0, sizeof workspace->ranks);
    for (size_t first = 0; first < rows.count; first += NAME_STRIP_ROWS) {
        NAME_rank_strip(model, NAME_slice_rows(rows, first, NAME_STRIP_ROWS),
                        workspace->ranks + first, NAME_RANK_STRIDE);
    }
    NAME_build_bitsets(model, workspace);
    for (size_t t = 0; t < NAME_TREES_PER_PASS; t++) {
        memset(workspace->at_or_beyond[t][0], 0xff, sizeof(NAME_bitset));
        memset(workspace->at_or_beyond[t][NAME_LEAF_CAPACITY], 0, sizeof(NAME_bitset));
    }
    for (const NAME_tree *tree = model->trees; tree < model->trees + NAME_TREE_COUNT;
         tree += NAME_TREES_PER_PASS) {
        step = NAME_find_leaves(tree, step, workspace);
        NAME_add_leaves(workspace->leaf_codes,
                        model->leaves + (size_t)tree->first_leaf * NAME_LEAF_WIDTH, rows.count,
                        NAME_OUTPUT_OFFSET(tree),
                        workspace->sums + NAME_SUM_INDEX(0, NAME_OUTPUT_OFFSET(tree)));
    }
}
