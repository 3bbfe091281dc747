/* ---- Ordinals: a value's bits as an integer of the same order; NANs lie beyond both ends ---- */

typedef NAME_ordinal NAME_ordinal_vector NAME_VECTOR;

#define NAME_SIGN_BIT (8 * NAME_REAL_BYTES - 1)
#define NAME_TO_ORDINAL(bits) \
    ((bits) ^ (-((bits) >> NAME_SIGN_BIT) | (NAME_ordinal)1 << NAME_SIGN_BIT))

NAME_INLINE NAME_ordinal NAME_load_ordinal(const NAME_real *value) {
    NAME_ordinal bits;
    memcpy(&bits, value, sizeof bits);
    return NAME_TO_ORDINAL(bits);
}

#define NAME_compute_block_ordinals(model, rows, ordinals, buffer) \
    NAME_compute_ordinals(model, rows, ordinals)

/* Compute the ordinals of one row or of a block of rows. */
NAME_INLINE void NAME_compute_ordinals(const NAME_tables *model, NAME_rows rows,
                                       NAME_ordinal *ordinals) {
    if (NAME_is_contiguous(rows) && NAME_ROW_LENGTH <= 8 * NAME_SPLIT_COLUMNS) {
        const size_t count = rows.count * NAME_ROW_LENGTH,
                     lane_count = sizeof(NAME_ordinal_vector) / sizeof *ordinals;
        const size_t vectorized_count = count - count % lane_count;
        for (size_t done = 0; done < vectorized_count; done += lane_count) {
            NAME_ordinal_vector chunk;
            memcpy(&chunk, rows.values + done, sizeof chunk);
            chunk = NAME_TO_ORDINAL(chunk);
            memcpy(ordinals + done, &chunk, sizeof chunk);
        }
        for (size_t i = 0; i < count % lane_count; i++) {
            ordinals[vectorized_count + i] = NAME_load_ordinal(rows.values + vectorized_count + i);
        }
        return;
    }
    for (size_t c = 0; c < NAME_SPLIT_COLUMNS; c++) {
        const size_t feature_index = model->columns[c].feature_index;
        for (size_t row = 0; row < rows.count; row++) {
            ordinals[row * NAME_ROW_ORDINALS + feature_index] = NAME_load_ordinal(
                rows.values + row * rows.row_stride + feature_index * rows.column_stride);
        }
    }
}
