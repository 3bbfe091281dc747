#define NAME_compute_ordinals(model, row, ordinals) \
    NAME_rank_row(model, (row).values, (row).column_stride, ordinals)

#if !NAME_IS_BIT_SLICED
/* `buffer` must hold the ranks of one strip of rows. */
static void NAME_compute_block_ordinals(const NAME_tables *model, NAME_rows rows,
                                        NAME_ordinal *ordinals, NAME_ordinal *buffer) {
    for (size_t first = 0; first < rows.count; first += NAME_STRIP_ROWS) {
        const NAME_rows strip = NAME_slice_rows(rows, first, NAME_STRIP_ROWS);
        NAME_rank_strip(model, strip, buffer, NAME_STRIP_ROWS);
        for (size_t row = 0; row < strip.count; row++) {
            for (size_t c = 0; c < NAME_SPLIT_COLUMNS; c++) {
                *ordinals++ = buffer[c * NAME_STRIP_ROWS + row];
            }
        }
    }
}
#endif
