/* Return the bucket index of `value` in a key component. */
static inline NAME_real NAME_find_bucket(const NAME_component *component, double value) {
    const double *thresholds = NAME_component_thresholds + component->first_threshold;
    size_t low = 0, count = component->threshold_count;
    if (isnan(value)) return (NAME_real)component->missing_bucket;
    if (!component->is_categorical) {
        for (; count > 1; count -= count / 2) {
            low += value > thresholds[low + count / 2] ? count / 2 : 0;
        }
        low += count && value > thresholds[low];
    } else if (value > 0) {
        low = value < (double)count ? (size_t)value : count;
    }
    return (NAME_real)NAME_component_buckets[component->first_bucket + low];
}

static inline NAME_real NAME_look_up_value(const NAME_lookup *lookup, NAME_key key) {
    const NAME_key *keys = NAME_lookup_keys + lookup->first_key;
    size_t low = 0, count = lookup->key_count;
    if (count == 0) return (NAME_real)NAME_lookup_values[lookup->first_value + (size_t)key];
    for (; count > 1; count -= count / 2) low += key >= keys[low + count / 2] ? count / 2 : 0;
    return (NAME_real)(keys[low] == key ? NAME_lookup_values[lookup->first_value + low]
                                        : lookup->default_value);
}

/* Extend `count` rows to NAME_EXTENDED_COLUMNS columns: inputs, derived features, buckets.
 * Column c of row r is written to `extended[c * stride + r]`. */
static inline void NAME_derive_features(const NAME_real *rows, size_t count, size_t row_stride,
                                        size_t column_stride, NAME_real *extended, size_t stride) {
    NAME_real *const derived = extended + NAME_N_FEATURES * stride;
    NAME_real *const buckets = derived + NAME_DERIVED_COUNT * stride;
    for (size_t c = 0; c < NAME_N_FEATURES; c++) {
        for (size_t r = 0; r < count; r++) {
            extended[c * stride + r] = rows[r * row_stride + c * column_stride];
        }
    }
    for (size_t p = 0; p < NAME_COMPONENT_COUNT; p++) {
        const NAME_real *column = extended + NAME_components[p].feature_index * stride;
        for (size_t r = 0; r < count; r++) {
            buckets[p * stride + r] = NAME_find_bucket(NAME_components + p, column[r]);
        }
    }
    for (size_t d = 0; d < NAME_DERIVED_COUNT; d++) {
        const NAME_lookup *lookup = NAME_lookups + d;
        const NAME_term *terms = NAME_terms + lookup->first_term;
        for (size_t r = 0; r < count; r++) {
            NAME_key key = 0;
            for (size_t t = 0; t < lookup->term_count; t++) {
                key +=
                    (NAME_key)terms[t].stride * (uint32_t)buckets[terms[t].component * stride + r];
            }
            derived[d * stride + r] = NAME_look_up_value(lookup, key);
        }
    }
}
