/* ---- Traversal ----
 *
 * tree        output offset | is float32 | is a short leaf | size in bits | node
 * node        is a leaf | split or leaf
 * split       left is short | right is short | missing goes right | column | thresholds | skip |
 *             children
 * thresholds  threshold index | another threshold follows, above which the side toggles | ...
 *
 * A short leaf has a fixed width and no flag, and precedes its sibling. So only a split with no
 * short child stores the size of its left child, as `skip`. A constant field is omitted. */

#if NAME_KEY_BITS == 32
typedef float NAME_key_float; /* no threshold separates values that round to the same float */
#define NAME_KEY_MAX INT32_MAX
#define NAME_KEY_INFINITY INT32_C(0x7f800000)
#else
typedef double NAME_key_float;
#define NAME_KEY_MAX INT64_MAX
#define NAME_KEY_INFINITY INT64_C(0x7ff0000000000000)
#endif

typedef union {
    NAME_key_float value;
    NAME_key bits;
} NAME_key_union;

/* Return 0 if `value` is NAN. Otherwise set `key` to an integer that sorts as the values do. */
NAME_INLINE int NAME_compute_key(const NAME_real *value, NAME_key *key) {
    NAME_key_union pun;
    pun.value = (NAME_key_float)*value;
    *key = pun.bits < 0 ? pun.bits ^ NAME_KEY_MAX : pun.bits;
    return (pun.bits & NAME_KEY_MAX) <= NAME_KEY_INFINITY;
}

/* Whether the source model would reject the row. An input check has five fields: a range of
 * columns, a range of thresholds at which validity toggles, and reject flags for the lowest values
 * and for NAN. */
static int NAME_has_invalid_value(const NAME_real *row) {
{% if plan.constants.CHECK_COUNT %}
    NAME_bit_offset offset = NAME_CHECKS_OFFSET;
    for (size_t check = 0; check < NAME_CHECK_COUNT; check++) {
        size_t field[5];
        for (int i = 0; i < 5; i++) {
            field[i] = (size_t)NAME_read_bits(&offset, NAME_CHECK_FIELD_BITS);
        }
        for (size_t column = field[0]; column < field[1]; column++) {
            size_t reject_flags = field[4];
            NAME_key key;
            if (!NAME_compute_key(row + column, &key)) {
                reject_flags >>= 1;
            } else {
                for (size_t c = field[2]; c < field[3] && key > NAME_read_threshold(c); c++) {
                    reject_flags++;
                }
            }
            if (reject_flags & 1) return 1;
        }
    }
{% else %}
    (void)row;
{% endif %}
    return 0;
}

typedef struct {
    NAME_bit_offset next; /* of the next tree */
    NAME_bit_offset leaf; /* of the row's leaf */
    size_t output_offset;
    unsigned is_float32;
} NAME_cursor;

/* Traverse the next tree, and leave `cursor` at the row's leaf. */
static void NAME_traverse_tree(const NAME_real *row, NAME_cursor *cursor) {
    const unsigned flag_bits = NAME_LEAF_FLAG_BITS + 2,
                   header_bits = flag_bits + NAME_MISSING_BITS + NAME_COLUMN_BITS;
    NAME_bit_offset offset;
    unsigned is_short;
    cursor->output_offset = NAME_OUTPUT_OFFSET_BITS
                                ? (size_t)NAME_read_bits(&cursor->next, NAME_OUTPUT_OFFSET_BITS)
                                : 0;
    cursor->is_float32 =
        NAME_FLOAT32_FLAG_BITS ? (unsigned)NAME_read_bits(&cursor->next, 1) : NAME_IS_FLOAT32_SUM;
    is_short = (unsigned)NAME_read_bits(&cursor->next, 1);
    offset = (NAME_bit_offset)NAME_read_bits(&cursor->next, NAME_TREE_SIZE_BITS);
    cursor->next += offset;
    offset = cursor->next - offset;
    while (!is_short) {
        const uint32_t header = NAME_peek_bits(offset, header_bits);
        const unsigned short_flags = (unsigned)header >> NAME_LEAF_FLAG_BITS & 3;
        const size_t column = (size_t)(header >> (flag_bits + NAME_MISSING_BITS));
        unsigned right = 0, index_bits;
        size_t first_threshold;
        NAME_key key;
        if (header & NAME_LEAF_FLAG_BITS) {
            cursor->leaf = offset + 1;
            return;
        }
        offset += header_bits;
{% if "THRESHOLD_INDEX_BITS" in plan.constants %}
        first_threshold = 0;
        index_bits = NAME_THRESHOLD_INDEX_BITS;
{% else %}
        {
            const NAME_bit_offset column_record =
                NAME_COLUMNS_OFFSET +
                (NAME_bit_offset)column * (NAME_FIRST_THRESHOLD_BITS + NAME_INDEX_WIDTH_BITS);
            first_threshold = (size_t)NAME_peek_bits(column_record, NAME_FIRST_THRESHOLD_BITS);
            index_bits = (unsigned)NAME_peek_bits(column_record + NAME_FIRST_THRESHOLD_BITS,
                                                  NAME_INDEX_WIDTH_BITS);
        }
{% endif %}
        const int is_present = NAME_compute_key(row + column, &key);
        do {
            right ^= key > NAME_read_threshold(first_threshold +
                                               (size_t)NAME_peek_bits(offset, index_bits));
            offset += index_bits;
        } while (NAME_HAS_SETS && NAME_peek_bits(offset++, 1));
        if (!is_present) {
            right = NAME_MISSING_BITS ? (unsigned)header >> flag_bits & 1 : NAME_MISSING_IS_RIGHT;
        }
        is_short = short_flags >> right & 1;
        if (!short_flags) {
            offset += NAME_SKIP_BITS +
                      (right ? (NAME_bit_offset)NAME_peek_bits(offset, NAME_SKIP_BITS) : 0);
        } else if (!is_short || (right & short_flags)) {
            offset += NAME_SHORT_LEAF_BITS;
        }
    }
{% if "POINTERS_OFFSET" in plan.constants %}
    offset = NAME_POINTERS_OFFSET +
             (NAME_bit_offset)NAME_peek_bits(offset, NAME_SHORT_LEAF_BITS) * NAME_POINTER_BITS;
    offset = NAME_LEAF_TABLE_OFFSET + (NAME_bit_offset)NAME_peek_bits(offset, NAME_POINTER_BITS);
{% elif "LEAF_TABLE_OFFSET" in plan.constants %}
    offset = NAME_LEAF_TABLE_OFFSET +
             (NAME_bit_offset)NAME_peek_bits(offset, NAME_SHORT_LEAF_BITS) * NAME_LEAF_BITS;
{% endif %}
    cursor->leaf = offset;
}
