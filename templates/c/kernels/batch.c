typedef char NAME_assert_scratch_size[sizeof(NAME_workspace) + 63 <= NAME_SCRATCH_BYTES ? 1 : -1];

#ifdef NAME_HAS_SIMD_ROW
#define NAME_add_row NAME_add_row_simd
#define NAME_MIN_BLOCK_ROWS NAME_MIN_BLOCK_ROWS_SIMD
#else
#define NAME_add_row NAME_add_row_scalar
#define NAME_MIN_BLOCK_ROWS NAME_MIN_BLOCK_ROWS_SCALAR
#endif

static int NAME_predict_row(const NAME_tables *model, const NAME_real *values, size_t column_stride,
                            int output, void *out, size_t index) {
    const NAME_rows row = {values, 1, 0, column_stride};
    unsigned char unused_flag;
    const int is_invalid = NAME_check_rows(model, row, &unused_flag);
    NAME_sum accumulators[NAME_SUM_COUNT];
    double sums[NAME_SUM_COUNT];
    for (size_t k = 0; k < NAME_SUM_COUNT; k++) accumulators[k] = (NAME_sum)NAME_base_score[k];
    NAME_add_row(model, row, accumulators);
    for (size_t k = 0; k < NAME_SUM_COUNT; k++) sums[k] = accumulators[k];
    NAME_write_output(output, is_invalid, sums, out, index);
    return is_invalid;
}

NAME_INLINE void NAME_write_block_outputs(const NAME_workspace *workspace, size_t count, int output,
                                          void *out, size_t index) {
    for (size_t row = 0; row < count; row++) {
        double sums[NAME_SUM_COUNT];
        for (size_t k = 0; k < NAME_SUM_COUNT; k++) {
            sums[k] = workspace->sums[NAME_SUM_INDEX(row, k)];
        }
        NAME_write_output(output, 0, sums, out, index + row);
    }
}

static int NAME_predict_block(const NAME_tables *model, NAME_rows rows, int output, void *out,
                              size_t index, unsigned char *status, NAME_workspace *workspace) {
    const int has_invalid_row = NAME_check_rows(model, rows, workspace->is_invalid);
    for (size_t output_offset = 0; output_offset < NAME_SUM_COUNT; output_offset++) {
        for (size_t row = 0; row < rows.count; row += 32) {
            for (size_t i = 0; i < 32; i++) {
                workspace->sums[NAME_SUM_INDEX(row + i, output_offset)] =
                    (NAME_sum)NAME_base_score[output_offset];
            }
        }
    }
    NAME_add_block(model, rows, workspace);
    /* Specialize the loop for the most common output. */
    if (output == NAME_PREDICTION) {
        NAME_write_block_outputs(workspace, rows.count, NAME_PREDICTION, out, index);
    } else {
        NAME_write_block_outputs(workspace, rows.count, output, out, index);
    }
    if (status) memset(status + index, 0, rows.count);
    for (size_t row = 0; has_invalid_row && row < rows.count; row++) {
        if (workspace->is_invalid[row]) {
            NAME_write_output(output, 1, NAME_base_score, out, index + row);
        }
        if (status) status[index + row] = workspace->is_invalid[row];
    }
    return has_invalid_row;
}

/* Column c of row r is `values[r * row_stride + c * column_stride]`. */
static int NAME_predict_rows(const NAME_tables *model, const NAME_real *values, size_t row_count,
                             size_t row_stride, size_t column_stride, int output, void *out,
                             unsigned char *status, void *scratch) {
    const NAME_rows batch = {values, row_count, row_stride, column_stride};
    size_t done = 0;
    int batch_status = 0;
    while (scratch && row_count - done >= NAME_MIN_BLOCK_ROWS) {
        NAME_workspace *workspace =
            (NAME_workspace *)(void *)((char *)scratch + (64 - (uintptr_t)scratch % 64) % 64);
        const NAME_rows rows = NAME_slice_rows(batch, done, NAME_BLOCK_ROWS);
        batch_status |= NAME_predict_block(model, rows, output, out, done, status, workspace);
        done += rows.count;
    }
    for (; done < row_count; done++) {
        const int row_status =
            NAME_predict_row(model, values + done * row_stride, column_stride, output, out, done);
        if (status) status[done] = (unsigned char)row_status;
        batch_status |= row_status;
    }
    return batch_status;
}
