/* These two functions append the derived features to the caller's rows, and call those above. */

static inline int NAME_predict_row(const NAME_tables *model, const NAME_real *row,
                                   size_t column_stride, int output, void *out, size_t index) {
    NAME_real extended[NAME_EXTENDED_COLUMNS];
    NAME_derive_features(row, 1, 0, column_stride, extended, 1);
    return NAME_predict_extended_row(model, extended, 1, output, out, index);
}

static int NAME_predict_rows(const NAME_tables *model, const NAME_real *rows, size_t row_count,
                             size_t row_stride, size_t column_stride, int output, void *out,
                             unsigned char *status, void *scratch) {
    NAME_real single_row[NAME_EXTENDED_COLUMNS], *extended = single_row;
    NAME_key *buckets = NULL;
    size_t block_rows = 1, stride = 1;
    int batch_status = 0;
    if (scratch) {
        char *end = (char *)scratch + NAME_SCRATCH_BYTES;
        block_rows = NAME_EXTENDED_BLOCK_ROWS;
        stride = NAME_EXTENDED_STRIDE;
        buckets = (NAME_key *)(void *)(end - (uintptr_t)end % 64) -
                  NAME_COMPONENT_COUNT * NAME_DERIVED_STRIP_ROWS;
        extended = (NAME_real *)(void *)buckets - stride * NAME_EXTENDED_COLUMNS;
    }
    for (size_t done = 0; done < row_count; done += block_rows) {
        const size_t count = row_count - done < block_rows ? row_count - done : block_rows;
        size_t r = 0;
        for (; r + NAME_DERIVED_STRIP_ROWS <= count; r += NAME_DERIVED_STRIP_ROWS) {
            NAME_derive_strip(rows + (done + r) * row_stride, row_stride, column_stride,
                              extended + r, buckets);
        }
        if (r < count) {
            NAME_derive_features(rows + (done + r) * row_stride, count - r, row_stride,
                                 column_stride, extended + r, stride);
        }
        batch_status |= NAME_predict_extended_rows(model, extended, count, 1, stride, output,
                                                   (char *)out + done * NAME_result_bytes[output],
                                                   status ? status + done : NULL, scratch);
    }
    return batch_status;
}
