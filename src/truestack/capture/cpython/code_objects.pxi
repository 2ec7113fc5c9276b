# From a code object and an instruction to a name, a file and a line.

cdef enum:
    MOST_CHARACTERS = 4096
    LARGEST_LINE_TABLE = 16 << 20
    NO_LINE = 0
    # The forms of a row in co_linetable, as Objects/locations.md has them.
    ONE_LINE_FORM = 10
    WITHOUT_COLUMNS = 13
    LONG_FORM = 14
    WITHOUT_PLACE = 15

# As descriptions.py reads it.
cdef struct Description:
    int32_t first_line, line
    uint16_t name_size
    uint8_t name_width, file_width

cdef struct Text:
    uint64_t data
    uint32_t size, width


cdef bint is_a(Work* work, uint64_t target, const char* name) noexcept nogil:
    cdef char[8] found
    cdef uint64_t its_type = word(&work.memory, target + work.layout.object_type)
    copy(&work.memory, word(&work.memory, its_type + work.layout.type_name), found, strlen(name) + 1)
    return memcmp(found, name, strlen(name) + 1) == 0


cdef bint find_text(Work* work, uint64_t string, Text* text) noexcept nogil:
    cdef const Layout* layout = work.layout
    cdef uint32_t state = <uint32_t>half_word(&work.memory, string + layout.text_state) >> layout.text_kind_shift
    cdef uint64_t length = word(&work.memory, string + layout.text_length)
    cdef bint is_compact = state & 8, is_ascii = state & 16
    text.width = state & 7
    if text.width not in (1, 2, 4) or length >> 32 or (is_ascii and text.width != 1):
        return False
    text.size = min(length, <uint64_t>MOST_CHARACTERS) * text.width
    text.data = string + (layout.text_ascii if is_compact and is_ascii else layout.text_compact)
    if not is_compact:  # it is of a subclass
        text.data = word(&work.memory, text.data)
    return True


cdef int64_t signed_varint(const uint8_t* data, size_t size) noexcept nogil:
    cdef uint64_t value = 0
    cdef size_t index
    for index in range(min(size, 6)):
        value |= <uint64_t>(data[index] & 63) << 6 * index
        if not data[index] & 64:
            break
    return -<int64_t>(value >> 1) if value & 1 else <int64_t>(value >> 1)


cdef int32_t line_at(Work* work, uint64_t table, int64_t line, uint64_t unit) noexcept nogil:
    """`line` is the code's first. Only a row's first byte has its top bit set."""
    cdef uint64_t size = word(&work.memory, table + work.layout.object_size), start = 0, covered = 0
    cdef uint8_t[256 + 8] part
    cdef size_t count, index
    cdef int form
    cdef bint has_begun = False
    while start < size <= LARGEST_LINE_TABLE and not work.memory.has_failed:
        count = min(size - start, sizeof(part))
        copy(&work.memory, table + work.layout.bytes_data + start, part, count)
        for index in range(min(count, 256)):
            if not part[index] & 128:
                continue
            form = part[index] >> 3 & 15
            if form == WITHOUT_COLUMNS or form == LONG_FORM:
                line += signed_varint(part + index + 1, count - index - 1)
            elif ONE_LINE_FORM <= form < WITHOUT_COLUMNS:
                line += form - ONE_LINE_FORM
            covered += (part[index] & 7) + 1
            has_begun |= form != WITHOUT_PLACE
            if covered > unit:  # what sets a function up belongs to its first line
                return NO_LINE if form == WITHOUT_PLACE and has_begun else <int32_t>line
        start += 256
    return NO_LINE


cdef int32_t line_of(Work* work, uint64_t frame, uint64_t code, int32_t first_line) noexcept nogil:
    cdef const Layout* layout = work.layout
    cdef Memory* memory = &work.memory
    cdef uint64_t start = code + layout.code_bytecode, copies, table
    cdef int32_t index = half_word(memory, frame + layout.frame_copy) if layout.frame_copy >= 0 else 0
    if index:
        copies = word(memory, code + layout.code_copies)
        if <uint64_t>index >= word(memory, copies):
            return NO_LINE
        start = word(memory, copies + 8 + 8 * <uint64_t>index)
    cdef uint64_t offset = word(memory, frame + layout.frame_instruction) - start
    if offset == <uint64_t>-2:  # up to 3.12, it has yet to begin
        return first_line
    table = word(memory, code + layout.code_lines)
    if offset // 2 >= word(memory, code + layout.object_size) or not is_a(work, table, "bytes"):
        return NO_LINE
    return line_at(work, table, first_line, offset // 2)


cdef bint is_shim(Work* work, uint64_t code) noexcept nogil:
    """Since 3.13, a frame that no traceback shows checks what __init__ has returned."""
    cdef uint64_t name = word(&work.memory, code + work.layout.code_name)
    cdef char[8] found
    cdef Text text
    if name != word(&work.memory, code + work.layout.code_file) or not find_text(work, name, &text):
        return False
    copy(&work.memory, text.data, found, 8)
    return text.size == 8 and memcmp(found, b"__init__", 8) == 0


cdef bint describe(Work* work, uint64_t frame, uint64_t code) noexcept nogil:
    """Adds to the descriptions. False if this is no code object."""
    cdef const Layout* layout = work.layout
    cdef Memory* memory = &work.memory
    cdef Description head
    cdef Text name, file
    if not (
        is_a(work, code, "code")
        and find_text(work, word(memory, code + layout.code_name), &name)
        and find_text(work, word(memory, code + layout.code_file), &file)
        and reserve(&work.descriptions, sizeof(head) + name.size + file.size, MOST_DESCRIBED_BYTES)
    ):
        return False
    head.first_line = half_word(memory, code + layout.code_first_line)
    head.line = line_of(work, frame, code, head.first_line)
    head.name_size, head.name_width, head.file_width = name.size, name.width, file.width
    cdef uint8_t* into = work.descriptions.start + work.descriptions.used
    memcpy(into, &head, sizeof(head))
    copy(memory, name.data, into + sizeof(head), name.size)
    copy(memory, file.data, into + sizeof(head) + name.size, file.size)
    if not memory.has_failed:
        work.descriptions.used += sizeof(head) + name.size + file.size
    return not memory.has_failed
