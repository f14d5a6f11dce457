"""Reads and edits Parquet's Thrift structs, for what pyarrow neither shows nor writes.

A struct is a dictionary from field id to value. Every integer is written as an i64, which has the
encoding of the narrower ones but not their type, so only rap is sure to read an edited file.
"""

from dataclasses import dataclass

TRUE, FALSE, BYTE, I64, DOUBLE, BINARY, LIST, STRUCT = 1, 2, 3, 6, 7, 8, 9, 12

# Field ids of parquet.thrift.
SCHEMA, NUM_ROWS, ROW_GROUPS = 2, 3, 4
COLUMNS, GROUP_ROWS = 1, 3
METADATA, OFFSET_INDEX, COLUMN_INDEX = 3, 4, 6
CODEC, NUM_VALUES, COMPRESSED_SIZE, DATA_OFFSET, DICTIONARY_OFFSET = 4, 5, 7, 9, 11
PAGE_RAW_SIZE, PAGE_SIZE, DATA_HEADER, DICTIONARY_HEADER = 2, 3, 5, 7


class Byte(int):
    """An i8, which is not a varint."""


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@dataclass
class Reader:
    data: bytes
    at: int = 0

    def take(self, size):
        self.at += size
        return self.data[self.at - size : self.at]

    def varint(self):
        (byte,) = self.take(1)
        return byte if byte < 128 else byte & 127 | self.varint() << 7

    def value(self, kind):
        if kind in (TRUE, FALSE):
            return self.take(1)[0] == TRUE
        if kind == BYTE:
            return Byte(self.take(1)[0])
        if kind in (BINARY, DOUBLE):
            return self.take(self.varint() if kind == BINARY else 8)
        if kind == LIST:
            count, kind = divmod(self.take(1)[0], 16)
            return [self.value(kind) for _ in range(self.varint() if count == 15 else count)]
        if kind == STRUCT:
            return self.struct()
        number = self.varint()
        return number >> 1 ^ -(number & 1)

    def struct(self):
        fields, number = {}, 0
        while byte := self.take(1)[0]:
            step, kind = divmod(byte, 16)
            number = number + step if step else self.value(I64)
            fields[number] = kind == TRUE if kind in (TRUE, FALSE) else self.value(kind)
        return fields


def _kind(value):
    if isinstance(value, bool):
        return TRUE if value else FALSE
    return {Byte: BYTE, int: I64, bytes: BINARY, list: LIST, dict: STRUCT}[type(value)]


def encode(value):
    kind = _kind(value)
    if kind == STRUCT:
        fields = (
            bytes([_kind(item)]) + encode(number) + (b"" if isinstance(item, bool) else encode(item))
            for number, item in sorted(value.items())
        )
        return b"".join(fields) + b"\0"
    if kind == LIST:
        head = bytes([0xF0 | _kind(value[0] if value else 0)]) + varint(len(value))
        return head + b"".join(map(encode, value))
    if kind == BINARY:
        return varint(len(value)) + value
    if kind == I64:
        return varint(value << 1 ^ value >> 63)
    return bytes([value if kind == BYTE else kind])


def split(data):
    """A file's bytes before its footer, and the footer."""
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    return data[:start], Reader(data, start).struct()


def join(body, footer):
    encoded = encode(footer)
    return body + encoded + len(encoded).to_bytes(4, "little") + b"PAR1"


def chunks(footer):
    return [chunk for group in footer[ROW_GROUPS] for chunk in group[COLUMNS]]


def chunk_range(chunk):
    start = chunk[METADATA].get(DICTIONARY_OFFSET) or chunk[METADATA][DATA_OFFSET]
    return start, start + chunk[METADATA][COMPRESSED_SIZE]


def pages(data, chunk):
    """The offset, header and end of each of a chunk's pages."""
    at, end = chunk_range(chunk)
    while at < end:
        reader = Reader(data, at)
        header = reader.struct()
        yield at, header, reader.at + header[PAGE_SIZE]
        at = reader.at + header[PAGE_SIZE]
