/* ---- Ranking: a branchless binary search ---- */

#define NAME_STRIP_ROWS 128 /* rows ranked together, few enough to stay in the cache */

/* Return the lowest rank in the bucket of `value`. NAN falls in the first bucket. */
NAME_INLINE size_t NAME_find_min_rank(const NAME_tables *model, const NAME_column *column,
                                      NAME_real value) {
    const NAME_real origin = column->origin, end = column->end;
    value = value > origin ? value : origin;
    value = value < end ? value : end;
    const NAME_real offset = value - origin, bucket = offset * column->scale;
    return model->buckets[column->first_bucket + (size_t)(int32_t)bucket];
}

/* Rank `count` values, at most eight. The searches are interleaved to hide the load latency. */
NAME_INLINE void NAME_search_ranks(const NAME_tables *model, const NAME_column *column,
                                   const NAME_real *values, size_t stride, size_t count,
                                   NAME_rank *ranks) {
    const NAME_real *bounds = model->bounds + column->first_bound;
    size_t index[8];
    NAME_UNROLL
    for (size_t i = 0; i < count; i++) {
        index[i] = NAME_find_min_rank(model, column, values[i * stride]);
    }
    for (size_t half = (size_t)1 << column->search_depth >> 1; half; half /= 2) {
        NAME_UNROLL
        for (size_t i = 0; i < count; i++) {
            index[i] += half & -(size_t)(values[i * stride] >= bounds[index[i] + half - 1]);
        }
    }
    NAME_UNROLL
    for (size_t i = 0; i < count; i++) ranks[i] = (NAME_rank)index[i];
}

NAME_INLINE void NAME_rank_row(const NAME_tables *model, const NAME_real *row, size_t column_stride,
                               NAME_rank *ranks) {
    for (size_t c = 0; c < NAME_SPLIT_COLUMNS; c++) {
        const NAME_column *column = model->columns + c;
        NAME_search_ranks(model, column, row + column->feature_index * column_stride, 0, 1,
                          ranks + c);
    }
}

/* Rank `count` contiguous values, with `count` rounded up to a multiple of eight. */
NAME_NOINLINE void NAME_rank_by_binary_search(const NAME_tables *model,
                                              const NAME_column *source_column,
                                              const NAME_real *values, size_t count,
                                              NAME_rank *ranks) {
    const NAME_column column = *source_column; /* a local copy cannot alias `ranks` */
    for (size_t i = 0; i < count; i += 8) {
        NAME_search_ranks(model, &column, values + i, 1, 8, ranks + i);
    }
}

#if NAME_VECTOR_BYTES == 64

#define NAME_VALUES_PER_VECTOR (64 / NAME_REAL_BYTES)
#define NAME_SEARCH_REGISTERS 8 /* registers searched together, to hide latency */

/* Descend one level of the search tree. */
NAME_INLINE __m512i NAME_descend_bounds(__m512i index, const NAME_real *values, __m512i bound) {
#if NAME_REAL_BYTES == 8
    __mmask8 at_least = _mm512_cmp_pd_mask(_mm512_loadu_pd(values), (__m512d)bound, _CMP_GE_OQ);
    index = _mm512_add_epi64(index, index);
    return _mm512_mask_add_epi64(index, at_least, index, _mm512_set1_epi64(1));
#else
    __mmask16 at_least = _mm512_cmp_ps_mask(_mm512_loadu_ps(values), (__m512)bound, _CMP_GE_OQ);
    index = _mm512_add_epi32(index, index);
    return _mm512_mask_add_epi32(index, at_least, index, _mm512_set1_epi32(1));
#endif
}

/* Rank values with a search tree of pivots that fits in registers. */
NAME_INLINE void NAME_rank_by_pivots(const NAME_real *pivots, int depth, const NAME_real *values,
                                     NAME_rank *ranks) {
#if NAME_REAL_BYTES == 8
    typedef uint64_t lane;
#else
    typedef uint32_t lane;
#endif
    typedef lane lane_vector NAME_VECTOR;
    typedef NAME_rank rank_vector
        __attribute__((vector_size(NAME_VALUES_PER_VECTOR * sizeof(NAME_rank))));
    const int top_levels = NAME_REAL_BYTES == 8 ? 4 : 5; /* the levels in one pair of registers */
    const lane_vector zero = {0};
    __m512i index[NAME_SEARCH_REGISTERS];
    NAME_UNROLL
    for (int i = 0; i < NAME_SEARCH_REGISTERS; i++) index[i] = (__m512i)(zero + 1);

    for (int level = 0; level < top_levels && level < depth; level++) {
        NAME_UNROLL
        for (int i = 0; i < NAME_SEARCH_REGISTERS; i++) {
            __m512i bound = NAME_permute_table(pivots, 1, index[i], NAME_REAL_BYTES);
            index[i] = NAME_descend_bounds(index[i], values + i * NAME_VALUES_PER_VECTOR, bound);
        }
    }
    NAME_UNROLL
    for (int level = top_levels; level < NAME_MAX_PIVOT_DEPTH; level++) {
        if (level >= depth) continue;
        NAME_UNROLL
        for (int i = 0; i < NAME_SEARCH_REGISTERS; i++) {
            __m512i bound = NAME_permute_table(pivots + (1 << level), 1 << (level - top_levels),
                                               index[i], NAME_REAL_BYTES);
            index[i] = NAME_descend_bounds(index[i], values + i * NAME_VALUES_PER_VECTOR, bound);
        }
    }
    NAME_UNROLL
    for (int i = 0; i < NAME_SEARCH_REGISTERS; i++) {
        rank_vector result =
            __builtin_convertvector((lane_vector)index[i] - ((lane)1 << depth), rank_vector);
        memcpy(ranks + i * NAME_VALUES_PER_VECTOR, &result, sizeof result);
    }
}

/* Transpose up to one register's width of columns of `count` rows into the column-major `tile`. */
NAME_NOINLINE void NAME_load_tile(const NAME_real *values, size_t row_stride, size_t count,
                                  size_t column_count, NAME_real tile[][NAME_STRIP_ROWS]) {
    const unsigned load_mask =
        column_count < NAME_VALUES_PER_VECTOR ? (1u << column_count) - 1 : ~0u;
    for (size_t first = 0; first < count; first += NAME_VALUES_PER_VECTOR) {
        __m512i registers[NAME_VALUES_PER_VECTOR];
        NAME_UNROLL
        for (size_t i = 0; i < NAME_VALUES_PER_VECTOR; i++) {
            const NAME_real *row = values + (first + i < count ? first + i : first) * row_stride;
            registers[i] = NAME_REAL_BYTES == 8
                               ? _mm512_maskz_loadu_epi64((__mmask8)load_mask, row)
                               : _mm512_maskz_loadu_epi32((__mmask16)load_mask, row);
            if (NAME_ROW_LENGTH > 2 * NAME_VALUES_PER_VECTOR) {
                __builtin_prefetch(row + 2 * NAME_VALUES_PER_VECTOR);
            }
        }
        NAME_deinterleave(registers, NAME_VALUES_PER_VECTOR, NAME_REAL_BYTES);
        NAME_UNROLL
        for (size_t i = 0; i < NAME_VALUES_PER_VECTOR; i++) {
            _mm512_storeu_si512(tile[i] + first, registers[i]);
        }
    }
}

#else
#define NAME_VALUES_PER_VECTOR 1
#endif

#if NAME_VECTOR_BYTES == 16 || NAME_VECTOR_BYTES == 32
#define NAME_LINEAR_SEARCH_ROWS \
    (8 * NAME_VECTOR_BYTES / NAME_REAL_BYTES) /* the values in eight registers */

/* Rank by linear search, which is faster than a binary search if a column has few bounds. */
NAME_NOINLINE void NAME_rank_by_linear_search(const NAME_real *bound, const NAME_real *values,
                                              NAME_rank *ranks) {
    NAME_ALIGN_STACK();
#if NAME_REAL_BYTES == 8
    typedef int64_t lane;
#else
    typedef int32_t lane;
#endif
    typedef lane lane_vector NAME_VECTOR;
    typedef NAME_real real_vector NAME_VECTOR;
    const lane_vector zero = {0};
    lane_vector count_vectors[8];
    lane counts[NAME_LINEAR_SEARCH_ROWS];
    NAME_UNROLL
    for (int i = 0; i < 8; i++) count_vectors[i] = zero;
    for (; *bound == *bound; bound++) { /* NAN terminates the bounds */
        NAME_UNROLL
        for (int i = 0; i < 8; i++) {
            real_vector chunk;
            memcpy(&chunk, values + i * NAME_LINEAR_SEARCH_ROWS / 8, sizeof chunk);
            count_vectors[i] -= (lane_vector)(chunk >= *bound);
        }
    }
    NAME_UNROLL
    for (int i = 0; i < 8; i++) {
        memcpy(counts + i * NAME_LINEAR_SEARCH_ROWS / 8, count_vectors + i, sizeof(lane_vector));
    }
    for (int i = 0; i < NAME_LINEAR_SEARCH_ROWS; i++) ranks[i] = (NAME_rank)counts[i];
}
#endif

/* Rank up to NAME_STRIP_ROWS rows. The ranks of column c start at `ranks[c * stride]`. */
NAME_NOINLINE void NAME_rank_strip(const NAME_tables *model, NAME_rows rows, NAME_rank *ranks,
                                   size_t stride) {
    NAME_ALIGNED NAME_real tile[NAME_VALUES_PER_VECTOR][NAME_STRIP_ROWS];
#if NAME_VECTOR_BYTES == 64
    size_t tile_start = 0, tile_end = 0;
#endif
    if (rows.count < NAME_STRIP_ROWS) memset(tile, 0, sizeof tile);
    for (size_t c = 0; c < NAME_SPLIT_COLUMNS; c++, ranks += stride) {
        const NAME_column *column = model->columns + c;
        const NAME_real *values = rows.values + column->feature_index * rows.column_stride;
#if NAME_VECTOR_BYTES == 64
        if (rows.column_stride == 1 && NAME_ROW_LENGTH <= 4 * NAME_SPLIT_COLUMNS) {
            if (column->feature_index >= tile_end) {
                tile_start = column->feature_index;
                tile_end = tile_start + NAME_VALUES_PER_VECTOR;
                NAME_load_tile(values, rows.row_stride, rows.count, NAME_ROW_LENGTH - tile_start,
                               tile);
            }
            values = tile[column->feature_index - tile_start];
        } else
#endif
            if (rows.row_stride != 1 || rows.count < NAME_STRIP_ROWS) {
            size_t i = 0;
            for (; i + 4 <= rows.count; i += 4) {
                if (NAME_ROW_LENGTH > 64) {
                    NAME_PREFETCH(values + (i + c % 4) * rows.row_stride + 32);
                }
                NAME_UNROLL
                for (size_t k = 0; k < 4; k++) {
                    tile[0][i + k] = values[(i + k) * rows.row_stride];
                }
            }
            for (; i < rows.count; i++) tile[0][i] = values[i * rows.row_stride];
            values = tile[0];
        }
#if NAME_VECTOR_BYTES == 64
        if (column->depth <= NAME_MAX_PIVOT_DEPTH) {
            for (size_t i = 0; i < rows.count;
                 i += NAME_SEARCH_REGISTERS * NAME_VALUES_PER_VECTOR) {
                NAME_rank_by_pivots(model->pivots + column->first_pivot, column->depth, values + i,
                                    ranks + i);
            }
            continue;
        }
#elif NAME_VECTOR_BYTES
        if ((size_t)1 << column->depth <= NAME_LINEAR_SEARCH_ROWS) {
            for (size_t i = 0; i < rows.count; i += NAME_LINEAR_SEARCH_ROWS) {
                NAME_rank_by_linear_search(model->bounds + column->first_bound, values + i,
                                           ranks + i);
            }
            continue;
        }
#endif
        NAME_rank_by_binary_search(model, column, values, rows.count, ranks);
    }
}
