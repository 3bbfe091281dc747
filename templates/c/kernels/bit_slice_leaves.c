#if NAME_VECTOR_BYTES == 64 && NAME_LEAF_WIDTH == 1 && !NAME_IS_MIXED_PRECISION

/* A permute selects from 64 entries of 2 bytes, but only from 16 of 8 bytes. So the leaf values are
 * split into planes of 2-byte parts, which are looked up for 32 rows at once and reassembled. */
#define NAME_PLANES (NAME_SUM_BYTES / 2)
#define NAME_PLANE_PAIRS ((NAME_LEAF_CAPACITY + 63) / 64)

typedef NAME_sum NAME_sum_vector NAME_VECTOR;

NAME_INLINE void NAME_split_into_planes(const NAME_sum *leaves,
                                        __m512i planes[][2 * NAME_PLANE_PAIRS]) {
    for (int i = 0; i < (NAME_LEAF_CAPACITY + 31) / 32; i++) {
        __m512i parts[NAME_PLANES];
        NAME_UNROLL
        for (int p = 0; p < NAME_PLANES; p++) {
            parts[p] = _mm512_loadu_si512((const char *)(leaves + 32 * i) + 64 * p);
        }
        NAME_deinterleave(parts, NAME_PLANES, 2);
        NAME_UNROLL
        for (int p = 0; p < NAME_PLANES; p++) planes[p][i] = parts[p];
    }
}

/* Look up the leaf values of 32 rows, which fill NAME_PLANES registers. */
NAME_INLINE void NAME_look_up_leaves(__m512i planes[][2 * NAME_PLANE_PAIRS],
                                     const unsigned char *leaf_codes, __m512i *values) {
    /* Unpacking works within 16-byte lanes, and this row order compensates for that. */
    const __m512i order =
        NAME_PLANES == 4 ? _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15)
                         : _mm512_setr_epi32(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15);
    const __m512i codes16 =
        _mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)(const void *)leaf_codes));
    const __m512i leaf = _mm512_maskz_permutexvar_epi32(0xffff, order, codes16);
    __m512i parts[NAME_PLANES];
    NAME_UNROLL
    for (int p = 0; p < NAME_PLANES; p++) {
        parts[p] = NAME_LEAF_CAPACITY <= 32
                       ? _mm512_permutexvar_epi16(leaf, planes[p][0])
                       : NAME_permute_table(planes[p], NAME_PLANE_PAIRS, leaf, 2);
    }
    NAME_UNROLL
    for (int p = 0; p < NAME_PLANES; p += 2) {
        values[p] = _mm512_unpacklo_epi16(parts[p], parts[p + 1]);
        values[p + 1] = _mm512_unpackhi_epi16(parts[p], parts[p + 1]);
    }
#if NAME_PLANES == 4
    memcpy(parts, values, sizeof parts);
    NAME_UNROLL
    for (int p = 0; p < 2; p++) {
        values[2 * p] = _mm512_maskz_unpacklo_epi32(0xffff, parts[p], parts[p + 2]);
        values[2 * p + 1] = _mm512_maskz_unpackhi_epi32(0xffff, parts[p], parts[p + 2]);
    }
#endif
}

/* Add the leaves of one pass's trees to `sums`, in one loop over the rows. */
NAME_NOINLINE void NAME_add_leaves(const NAME_row_bytes *leaf_codes, const NAME_sum *leaves,
                                   size_t count, size_t output_offset, NAME_sum *sums) {
    NAME_ALIGN_STACK();
    __m512i planes[NAME_TREES_PER_PASS][NAME_PLANES][2 * NAME_PLANE_PAIRS];
    (void)output_offset;
    NAME_UNROLL
    for (int t = 0; t < NAME_TREES_PER_PASS; t++) {
        NAME_split_into_planes(leaves + t * NAME_LEAF_CAPACITY, planes[t]);
    }
    for (size_t row = 0; row < count; row += 32) {
        NAME_sum_vector new_sums[NAME_PLANES];
        NAME_UNROLL
        for (int p = 0; p < NAME_PLANES; p++) {
            new_sums[p] = (NAME_sum_vector)_mm512_loadu_si512((char *)(sums + row) + 64 * p);
        }
        NAME_UNROLL
        for (int t = 0; t < NAME_TREES_PER_PASS; t++) {
            __m512i values[NAME_PLANES];
            NAME_look_up_leaves(planes[t], leaf_codes[t].byte + row, values);
            NAME_UNROLL
            for (int p = 0; p < NAME_PLANES; p++) new_sums[p] += (NAME_sum_vector)values[p];
        }
        NAME_UNROLL
        for (int p = 0; p < NAME_PLANES; p++) {
            _mm512_storeu_si512((char *)(sums + row) + 64 * p, (__m512i)new_sums[p]);
        }
    }
}

#else

/* Add the leaves of one pass's trees to `sums`, in one loop over the rows. */
NAME_NOINLINE void NAME_add_leaves(const NAME_row_bytes *leaf_codes, const NAME_sum *leaves,
                                   size_t count, size_t output_offset, NAME_sum *sums) {
    NAME_ALIGN_STACK();
    /* Loads are the bottleneck, so one load fetches the codes of eight rows.
     * `byte_order` handles endianness. */
    const size_t rows_per_load = NAME_LEAF_WIDTH <= 2 ? 8 : 1;
    uint64_t byte_order, codes[NAME_TREES_PER_PASS];
    memcpy(&byte_order, "\0\1\2\3\4\5\6\7", 8);
    for (size_t first = 0; first < count; first += rows_per_load) {
        NAME_UNROLL
        for (size_t t = 0; t < NAME_TREES_PER_PASS; t++) {
            if (rows_per_load == 1) codes[t] = leaf_codes[t].byte[first];
            else memcpy(codes + t, leaf_codes[t].byte + first, 8);
        }
        NAME_UNROLL
        for (size_t i = 0; i < rows_per_load; i++, sums += NAME_SUM_INDEX(1, 0)) {
            const uint64_t byte_index = (byte_order >> 8 * i) % rows_per_load;
            const NAME_sum *leaf[NAME_TREES_PER_PASS];
            NAME_sum new_sums[NAME_LEAF_WIDTH];
            NAME_UNROLL
            for (size_t t = 0; t < NAME_TREES_PER_PASS; t++) {
                const size_t code = (size_t)(codes[t] >> 8 * byte_index & 255);
                leaf[t] = leaves + (t * NAME_LEAF_CAPACITY + code) * NAME_LEAF_WIDTH;
            }
            for (size_t k = 0; k < NAME_LEAF_WIDTH; k++) {
                new_sums[k] = sums[k];
                NAME_UNROLL
                for (int t = 0; t < NAME_TREES_PER_PASS; t++) {
                    new_sums[k] = NAME_ACCUMULATE(output_offset, new_sums[k], leaf[t][k]);
                }
            }
            memcpy(sums, new_sums, sizeof new_sums);
        }
    }
}

#endif
