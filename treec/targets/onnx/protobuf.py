"""A minimal protobuf encoder, for writing long integer lists as packed fields.

Every parser accepts packed fields, but with ONNX's schema the standard encoder writes a tag before
each integer.
"""

import numpy as np

_LENGTH_DELIMITED = 2  # the wire type of bytes, nested messages and packed lists


def encode_field(field_number: int, payload: bytes) -> bytes:
    """Encode `payload` as a length-delimited field."""
    tag = field_number << 3 | _LENGTH_DELIMITED
    return encode_varints(np.array([tag, len(payload)])) + payload


def encode_varints(values: np.ndarray) -> bytes:
    """Encode non-negative integers as varints, with seven bits in each byte."""
    max_value = int(values.max(initial=0))
    if max_value < 128:
        return values.astype(np.uint8).tobytes()
    values = values.astype(np.min_scalar_type(max_value))
    max_length = (max_value.bit_length() + 6) // 7
    encoded = np.empty((len(values), max_length), np.uint8)
    is_used = np.ones(encoded.shape, bool)
    for index in range(max_length):
        encoded[:, index] = values & 127
        values = values >> 7
        if index + 1 < max_length:
            is_used[:, index + 1] = values > 0
            encoded[:, index] |= is_used[:, index + 1].view(np.uint8) << 7  # the continuation bit
    return encoded[is_used].tobytes()
