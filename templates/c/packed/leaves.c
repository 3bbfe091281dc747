/* ---- Adding the leaves ---- */
{% if "DISTRIBUTION_COUNT" in plan.constants %}

/* A leaf's probabilities are stored as counts over a common denominator:
 *
 * leaf      index of the denominator's top bit | its other bits | fraction | fraction | ...
 * fraction  index among the leaf's values | count - 1, in as many bits as `remaining` - 1 needs */
typedef struct {
    uint32_t denominator, remaining, count;
    size_t output_offset;
} NAME_fraction;

static void NAME_read_denominator(NAME_cursor *cursor, NAME_fraction *fraction) {
    const unsigned top_bit = (unsigned)NAME_read_bits(&cursor->leaf, 4);
    fraction->denominator = (uint32_t)1 << top_bit | NAME_read_bits(&cursor->leaf, top_bit);
    fraction->remaining = fraction->denominator * NAME_DISTRIBUTION_COUNT;
}

static void NAME_read_fraction(NAME_cursor *cursor, NAME_fraction *fraction) {
    unsigned width = 0;
    while ((fraction->remaining - 1) >> width) width++;
    fraction->output_offset =
        cursor->output_offset + (size_t)NAME_read_bits(&cursor->leaf, NAME_CLASS_INDEX_BITS);
    fraction->count = NAME_read_bits(&cursor->leaf, width) + 1;
    fraction->remaining -= fraction->count;
}
{% if plan.is_vote %}

{% if plan.constants.TREE_COUNT > 1 %}
/* Return the best class with 16-bit fractions, or -1 if truncation could change the result. */
{% else %}
/* Return the class with the largest count. 16 bits distinguish any two fractions of one leaf. */
{% endif %}
static int NAME_count_votes(const NAME_real *row) {
    uint32_t votes[NAME_SUM_COUNT];
    NAME_cursor cursor;
    NAME_fraction fraction;
    int best = 0;
    for (int k = 0; k < NAME_SUM_COUNT; k++) votes[k] = 0;
    cursor.next = NAME_TREES_OFFSET;
    for (size_t tree = 0; tree < NAME_TREE_COUNT; tree++) {
        NAME_traverse_tree(row, &cursor);
        for (NAME_read_denominator(&cursor, &fraction); fraction.remaining;) {
            NAME_read_fraction(&cursor, &fraction);
            votes[fraction.output_offset] += (fraction.count << 16) / fraction.denominator;
{% if plan.constants.TREE_COUNT > 1 and plan.constants.DISTRIBUTION_COUNT == 1 %}
            /* With a majority of all votes, the remaining trees cannot change the result. */
            if (votes[fraction.output_offset] > (uint32_t)NAME_TREE_COUNT << 15) {
                return (int)fraction.output_offset;
            }
{% endif %}
        }
    }
    for (int k = 0; k < NAME_SUM_COUNT; k++) best = votes[k] > votes[best] ? k : best;
{% if plan.constants.TREE_COUNT > 1 %}
    for (int k = 0; k < NAME_SUM_COUNT; k++) {
        if (k != best && votes[best] - votes[k] <= NAME_TREE_COUNT) return -1;
    }
{% endif %}
    return best;
}
{% endif %}
{% endif %}

/* A float32 sum is rounded at each addition, as in the source library. */
NAME_INLINE void NAME_accumulate(NAME_float64 *sum, NAME_float64 value, const NAME_cursor *cursor) {
    *sum = NAME_add(*sum, value);
{% if model.forest.accumulate_float32.any() %}
    if (cursor->is_float32) *sum = NAME_float32(*sum);
{% else %}
    (void)cursor;
{% endif %}
}

static void NAME_add_trees(const NAME_real *row, NAME_float64 *sums) {
    NAME_cursor cursor;
    for (int k = 0; k < NAME_SUM_COUNT; k++) sums[k] = {{ name ~ "_read_entry(" ~ name ~ "_BASE_SCORE_OFFSET, k)" if "BASE_SCORE_OFFSET" in plan.constants else 0 }};
    cursor.next = NAME_TREES_OFFSET;
    for (size_t tree = 0; tree < NAME_TREE_COUNT; tree++) {
{% if "DISTRIBUTION_COUNT" in plan.constants %}
        NAME_fraction fraction;
        NAME_traverse_tree(row, &cursor);
        for (NAME_read_denominator(&cursor, &fraction); fraction.remaining;) {
            NAME_read_fraction(&cursor, &fraction);
            NAME_accumulate(sums + fraction.output_offset,
                            NAME_divide_mantissa((uint64_t)fraction.count << 48, 1037,
                                                 (uint16_t)fraction.denominator),
                            &cursor);
        }
{% else %}
        NAME_traverse_tree(row, &cursor);
        /* Each value: nonzero flag, if sparse | the bits in which magnitudes differ | sign */
        for (size_t k = 0; k < NAME_LEAF_WIDTH; k++) {
            NAME_float64 value;
            if (NAME_IS_SPARSE && !NAME_read_bits(&cursor.leaf, 1)) continue;
            value = NAME_read_wide_bits(&cursor.leaf, NAME_MAGNITUDE_BITS) << NAME_MAGNITUDE_SHIFT;
            if (value) value += NAME_MAGNITUDE_BIAS;
            if (NAME_SIGN_BITS && NAME_read_bits(&cursor.leaf, 1)) value |= NAME_SIGN;
            NAME_accumulate(sums + cursor.output_offset + k, value, &cursor);
        }
{% endif %}
    }
}
