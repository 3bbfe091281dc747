/* ---- Input checks: find the rows that the source model would reject ---- */

typedef NAME_real NAME_real_vector NAME_VECTOR;

/* Whether all `count` values are within `range`. NAN passes unless `rejects_missing` is set. */
NAME_INLINE int NAME_are_all_in_range(const NAME_real *values, size_t count,
                                      const NAME_range *range, int rejects_missing) {
    const NAME_real min_value = range->min_value, max_value = range->max_value;
    size_t done = 0;
    int is_outside = 0;
#if NAME_VECTOR_BYTES
    NAME_real_vector chunk = {0};
    __typeof__(chunk < chunk) within = chunk == chunk;
    uint64_t words[NAME_VECTOR_BYTES / 8], all_within = ~(uint64_t)0;
    for (; done + sizeof chunk / sizeof *values <= count; done += sizeof chunk / sizeof *values) {
        memcpy(&chunk, values + done, sizeof chunk);
        if (rejects_missing) within &= (chunk >= min_value) & (chunk <= max_value);
        else within &= ~((chunk < min_value) | (chunk > max_value));
    }
    memcpy(words, &within, sizeof words);
    NAME_UNROLL
    for (size_t i = 0; i < NAME_VECTOR_BYTES / 8; i++) all_within &= words[i];
    is_outside = ~all_within != 0;
#endif
    for (size_t remaining = count - done; remaining; remaining--) {
        const NAME_real value = values[count - remaining];
        is_outside |= (value < min_value) | (value > max_value) | (rejects_missing && isnan(value));
    }
    return !is_outside;
}

static int NAME_is_valid_value(const NAME_tables *model, const NAME_input_check *check,
                               NAME_real value) {
    const NAME_range *range = model->ranges + check->first_range;
    for (size_t count = check->range_count; count > 1; count -= count / 2) {
        range += value >= range[count / 2].min_value ? count / 2 : 0;
    }
    return isnan(value) ? !check->rejects_missing
                        : (value >= range->min_value) & (value <= range->max_value);
}

/* Return nonzero if any row is invalid. In that case, `is_invalid` holds a flag for each row. */
static int NAME_check_rows(const NAME_tables *model, NAME_rows rows, unsigned char *is_invalid) {
    int has_invalid_row = 0;
    if (NAME_is_contiguous(rows) && NAME_are_all_in_range(rows.values, rows.count * NAME_ROW_LENGTH,
                                                          model->ranges, NAME_REJECTS_MISSING)) {
        return 0;
    }
    memset(is_invalid, 0, rows.count);
    for (const NAME_input_check *check = model->input_checks;
         check < model->input_checks + NAME_CHECK_COUNT; check++) {
        const NAME_real *values = rows.values + check->feature_index * rows.column_stride;
        if (rows.row_stride == 1 &&
            NAME_are_all_in_range(values, rows.count, model->ranges + check->first_range,
                                  check->rejects_missing)) {
            continue;
        }
        for (size_t row = 0; row < rows.count; row++) {
            if (!NAME_is_valid_value(model, check, values[row * rows.row_stride])) {
                has_invalid_row = is_invalid[row] = 1;
            }
        }
    }
    return has_invalid_row;
}
