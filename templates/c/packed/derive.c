/* ---- Derived features, which the trees test like any other ----
 *
 * component  column | first threshold | threshold count | missing bucket | each interval's bucket
 * lookup     term count - 1 | component | radix | ... | key width | entries
 * entries    count | default value | key | value | ...; or, at key width 0, each key's value */

static void NAME_derive_features(const NAME_real *row, NAME_real *extended) {
    NAME_bit_offset offset = NAME_DERIVED_OFFSET;
    size_t buckets[NAME_COMPONENT_COUNT];
    for (size_t c = 0; c < NAME_N_FEATURES; c++) extended[c] = row[c];
    for (size_t p = 0; p < NAME_COMPONENT_COUNT; p++) {
        const size_t column = (size_t)NAME_read_bits(&offset, NAME_DERIVED_BITS);
        const size_t first = (size_t)NAME_read_bits(&offset, NAME_DERIVED_BITS);
        const size_t threshold_count = (size_t)NAME_read_bits(&offset, NAME_DERIVED_BITS);
        size_t interval = 0;
        NAME_key key;
        if (NAME_compute_key(row + column, &key)) {
            for (interval = 1;
                 interval <= threshold_count && key > NAME_read_threshold(first + interval - 1);)
                interval++;
        }
        buckets[p] = (size_t)NAME_peek_bits(offset + (NAME_bit_offset)interval * NAME_BUCKET_BITS,
                                            NAME_BUCKET_BITS);
        offset += (NAME_bit_offset)(threshold_count + 2) * NAME_BUCKET_BITS;
    }
    for (size_t d = 0; d < NAME_DERIVED_COUNT; d++) {
        uint64_t key = 0, key_count = 1;
        uint32_t value;
        unsigned key_bits;
        for (uint32_t term_count = NAME_read_bits(&offset, NAME_DERIVED_BITS) + 1; term_count;
             term_count--) {
            key += key_count * buckets[NAME_read_bits(&offset, NAME_DERIVED_BITS)];
            key_count *= NAME_read_bits(&offset, NAME_DERIVED_BITS);
        }
        if ((key_bits = (unsigned)NAME_read_bits(&offset, 6))) {
            const NAME_bit_offset count =
                (NAME_bit_offset)NAME_read_bits(&offset, NAME_DERIVED_BITS);
            value = NAME_read_bits(&offset, NAME_VALUE_BITS);
            for (NAME_bit_offset low = 0, high = count; low < high;) {
                const NAME_bit_offset middle = low + (high - low) / 2;
                NAME_bit_offset entry = offset + middle * (key_bits + NAME_VALUE_BITS);
                const uint64_t entry_key = NAME_read_wide_bits(&entry, key_bits);
                if (entry_key == key) value = NAME_read_bits(&entry, NAME_VALUE_BITS);
                if (entry_key < key) low = middle + 1;
                else high = middle;
            }
            offset += count * (key_bits + NAME_VALUE_BITS);
        } else {
            value =
                NAME_peek_bits(offset + (NAME_bit_offset)key * NAME_VALUE_BITS, NAME_VALUE_BITS);
            offset += (NAME_bit_offset)key_count * NAME_VALUE_BITS;
        }
        extended[NAME_N_FEATURES + d] = (NAME_real)value;
    }
}
