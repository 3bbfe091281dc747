/* Like NAME_derive_features, for a strip of rows, in fixed-length loops that vectorize. */

static void NAME_find_strip_buckets(const NAME_component *component, const NAME_real *values,
                                    NAME_key *buckets) {
    if (component->is_categorical || component->threshold_count != 1) {
        for (size_t r = 0; r < NAME_DERIVED_STRIP_ROWS; r++) {
            buckets[r] = (NAME_key)NAME_find_bucket(component, values[r]);
        }
    } else {
        const double threshold = NAME_component_thresholds[component->first_threshold];
        const NAME_key low = NAME_component_buckets[component->first_bucket],
                       missing = component->missing_bucket;
        const NAME_key high = NAME_component_buckets[component->first_bucket + 1];
        for (size_t r = 0; r < NAME_DERIVED_STRIP_ROWS; r++) {
            const NAME_key high_or_missing = values[r] > threshold ? high : missing;
            buckets[r] = values[r] <= threshold ? low : high_or_missing;
        }
    }
}

static void NAME_look_up_strip_values(const NAME_lookup *lookup, const NAME_key *buckets,
                                      NAME_real *values) {
    const NAME_key *stored_keys = NAME_lookup_keys + lookup->first_key;
    const NAME_lookup_value *stored_values = NAME_lookup_values + lookup->first_value;
    NAME_key keys[NAME_DERIVED_STRIP_ROWS] = {0};
    for (size_t t = lookup->first_term, end = t + lookup->term_count; t < end; t++) {
        const NAME_key stride = NAME_terms[t].stride;
        NAME_key term_buckets[NAME_DERIVED_STRIP_ROWS]; /* a local copy cannot alias `keys` */
        memcpy(term_buckets, buckets + NAME_terms[t].component * NAME_DERIVED_STRIP_ROWS,
               sizeof term_buckets);
        for (size_t r = 0; r < NAME_DERIVED_STRIP_ROWS; r++) keys[r] += stride * term_buckets[r];
    }
    if (lookup->key_count) {
        /* Interleave the rows' binary searches to hide the load latency. */
        uint32_t index[NAME_DERIVED_STRIP_ROWS] = {0};
        for (uint32_t count = lookup->key_count; count > 1; count -= count / 2) {
            const uint32_t half = count / 2;
            for (size_t r = 0; r < NAME_DERIVED_STRIP_ROWS; r++) {
                index[r] += half * (keys[r] >= stored_keys[index[r] + half]);
            }
        }
        for (size_t r = 0; r < NAME_DERIVED_STRIP_ROWS; r++) {
            const NAME_lookup_value stored_value = stored_values[index[r]],
                                    default_value = lookup->default_value;
            values[r] = stored_keys[index[r]] == keys[r] ? stored_value : default_value;
        }
    } else {
        for (size_t r = 0; r < NAME_DERIVED_STRIP_ROWS; r += 4) {
            const NAME_real a = stored_values[keys[r]], b = stored_values[keys[r + 1]];
            const NAME_real c = stored_values[keys[r + 2]], d = stored_values[keys[r + 3]];
            values[r] = a, values[r + 1] = b, values[r + 2] = c, values[r + 3] = d;
        }
    }
}

static void NAME_derive_strip(const NAME_real *rows, size_t row_stride, size_t column_stride,
                              NAME_real *extended, NAME_key *buckets) {
    for (size_t c = 0; c < NAME_N_FEATURES; c++) {
        for (size_t r = 0; r < NAME_DERIVED_STRIP_ROWS; r++) {
            extended[c * NAME_EXTENDED_STRIDE + r] = rows[r * row_stride + c * column_stride];
        }
    }
    for (size_t p = 0; p < NAME_COMPONENT_COUNT; p++) {
        const NAME_real *column =
            extended + NAME_components[p].feature_index * NAME_EXTENDED_STRIDE;
        NAME_find_strip_buckets(NAME_components + p, column, buckets + p * NAME_DERIVED_STRIP_ROWS);
    }
    for (size_t d = 0; d < NAME_DERIVED_COUNT; d++) {
        NAME_look_up_strip_values(NAME_lookups + d, buckets,
                                  extended + (NAME_N_FEATURES + d) * NAME_EXTENDED_STRIDE);
    }
}
