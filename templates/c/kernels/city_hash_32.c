/* The low 32 bits of CityHash64, in its first version. */

typedef struct {
    uint64_t first, second;
} NAME_hash_state;

static uint64_t NAME_load_little_endian(const unsigned char *bytes, int width) {
    uint64_t value = 0;
    while (width--) value = value << 8 | bytes[width];
    return value;
}

static uint64_t NAME_load_uint64(const unsigned char *bytes) {
    return NAME_load_little_endian(bytes, 8);
}
static uint64_t NAME_rotate_right(uint64_t value, int bits) {
    return value >> bits | value << (64 - bits);
}
static uint64_t NAME_shift_mix(uint64_t value) { return value ^ value >> 47; }

static uint64_t NAME_hash_pair(uint64_t low, uint64_t high) {
    const uint64_t factor = 0x9ddfea08eb382d69u;
    return NAME_shift_mix((high ^ NAME_shift_mix((low ^ high) * factor)) * factor) * factor;
}

static NAME_hash_state NAME_hash_half(uint64_t start, const unsigned char *bytes, uint64_t last) {
    const uint64_t middle = start + NAME_load_uint64(bytes),
                   end = middle + NAME_load_uint64(bytes + 8);
    NAME_hash_state result;
    result.first = end + last;
    result.second = NAME_rotate_right(start + last, 52) + NAME_rotate_right(start, 37) +
                    NAME_rotate_right(middle, 7) + NAME_rotate_right(end, 31);
    return result;
}

static NAME_hash_state NAME_hash_block(const unsigned char *bytes, uint64_t first,
                                       uint64_t second) {
    const uint64_t start = first + NAME_load_uint64(bytes), last = NAME_load_uint64(bytes + 24);
    const uint64_t end = start + NAME_load_uint64(bytes + 8) + NAME_load_uint64(bytes + 16);
    NAME_hash_state result;
    result.first = end + last;
    result.second =
        NAME_rotate_right(second + start + last, 21) + NAME_rotate_right(end, 44) + start;
    return result;
}

static uint32_t NAME_hash_string(const char *text) {
    const uint64_t k0 = 0xc3a5c85c97cb3127u, k1 = 0xb492b66fbe98f273u;
    const uint64_t k2 = 0x9ae16a3b2f90404fu, k3 = 0xc949d7c7509e6557u;
    const size_t size = strlen(text);
    const unsigned char *bytes = (const unsigned char *)text, *const end = bytes + size;
    uint64_t x, y, z;
    NAME_hash_state v, w;
    if (size == 0) return (uint32_t)k2;
    if (size < 4) {
        x = bytes[0] + 256 * (uint64_t)bytes[size / 2];
        y = size + 4 * (uint64_t)end[-1];
        return (uint32_t)(NAME_shift_mix((x * k2) ^ (y * k3)) * k2);
    }
    if (size <= 8) {
        return (uint32_t)NAME_hash_pair(size + 8 * NAME_load_little_endian(bytes, 4),
                                        NAME_load_little_endian(end - 4, 4));
    }
    x = NAME_load_uint64(bytes);
    z = NAME_load_uint64(end - 8);
    if (size <= 16) {
        return (uint32_t)(NAME_hash_pair(x, NAME_rotate_right(z + size, (int)size)) ^ z);
    }
    y = NAME_load_uint64(end - 16);
    if (size <= 32) {
        const uint64_t head = x * k1, next = NAME_load_uint64(bytes + 8), tail = z * k2;
        return (uint32_t)NAME_hash_pair(NAME_rotate_right(head - next, 43) +
                                            NAME_rotate_right(tail, 30) + y * k0,
                                        head + NAME_rotate_right(next ^ k3, 20) - tail + size);
    }
    if (size <= 64) {
        v = NAME_hash_half(x + (size + y) * k0, bytes + 8, NAME_load_uint64(bytes + 24));
        w = NAME_hash_half(NAME_load_uint64(bytes + 16) + NAME_load_uint64(end - 32), end - 24, z);
        x = NAME_shift_mix((v.first + w.second) * k2 + (w.first + v.second) * k0);
        return (uint32_t)(NAME_shift_mix(x * k0 + v.second) * k2);
    }
    v = NAME_hash_block(end - 64, size, y ^ k1);
    w = NAME_hash_block(end - 32, size * k1, k0);
    z = (NAME_load_uint64(end - 56) ^ k0) + NAME_shift_mix(v.second) * k1;
    x = NAME_rotate_right(z + x, 39) * k1;
    y = NAME_rotate_right(y ^ k1, 33) * k1;
    for (; end - bytes > 64; bytes += 64) {
        const uint64_t mixed =
            NAME_rotate_right(x + y + v.first + NAME_load_uint64(bytes + 16), 37) * k1;
        y = (NAME_rotate_right(y + v.second + NAME_load_uint64(bytes + 48), 42) * k1) ^ v.first;
        x = NAME_rotate_right(z ^ w.first, 33);
        z = mixed ^ w.second;
        v = NAME_hash_block(bytes, v.second * k1, z + w.first);
        w = NAME_hash_block(bytes + 32, x + w.second, y);
    }
    return (uint32_t)NAME_hash_pair(NAME_hash_pair(v.first, w.first) + NAME_shift_mix(y) * k1 + z,
                                    NAME_hash_pair(v.second, w.second) + x);
}
