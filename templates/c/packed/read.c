/* ---- Reading the tables ---- */

#ifdef __AVR__
#ifdef __AVR_HAVE_ELPM__ /* the tables may lie beyond the 64 kB that a pointer can address */
#define NAME_read_flash(type, table, byte) \
    pgm_read_##type##_far(pgm_get_far_address(table) + (byte))
#else
#define NAME_read_flash(type, table, byte) pgm_read_##type((const char *)table + (byte))
#endif
#define NAME_read_byte(index) NAME_read_flash(byte, NAME_bit_stream, index)
#define NAME_read_word(index) NAME_read_flash(dword, NAME_bit_stream, index)
#define NAME_read_threshold(index) (NAME_key) NAME_read_flash(dword, NAME_thresholds, 4 * (index))
#else
#define NAME_read_byte(index) NAME_bit_stream[index]
#define NAME_read_threshold(index) NAME_thresholds[index]

NAME_INLINE uint32_t NAME_read_word(size_t index) {
    const uint8_t *bytes = NAME_bit_stream + index;
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}
#endif

/* Return the field of `width` bits, at most 25, at bit `offset`. */
NAME_INLINE uint32_t NAME_peek_bits(NAME_bit_offset offset, unsigned width) {
    return NAME_read_word((size_t)(offset >> 3)) >> (offset & 7) & (((uint32_t)1 << width) - 1);
}

static uint32_t NAME_read_bits(NAME_bit_offset *offset, unsigned width) {
    const uint32_t field = NAME_peek_bits(*offset, width);
    *offset += width;
    return field;
}
{% if "read_wide_bits" in plan.calls %}

static uint64_t NAME_read_wide_bits(NAME_bit_offset *offset, unsigned width) {
    const uint32_t low = NAME_read_bits(offset, width < 24 ? width : 24);
    const uint32_t middle = width <= 24 ? 0 : NAME_read_bits(offset, width < 48 ? width - 24 : 24);
    const uint32_t high = width <= 48 ? 0 : NAME_read_bits(offset, width - 48);
    return low | (uint64_t)middle << 24 | (uint64_t)high << 48;
}
{% endif %}
