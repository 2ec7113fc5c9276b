# Reads the numbers in the lines that make up nearly all of V8's log (src/logging/log.cc).
#
# These accept only the exact shape that V8 writes today. Any other line goes to V8LogReader.

cdef enum:
    MOST_HEX_DIGITS = 15
    MOST_DIGITS = 15

ctypedef const unsigned char* Text

cdef struct Line:
    Text at
    # Where the newline is.
    Text end
    # Once set it stays, and every later number is 0.
    bint is_irregular

cdef struct Creation:
    bint is_regexp
    int64_t kind, time_us, size
    uint64_t start, function
    uint32_t label_hash
    unsigned char mark

cdef struct SourceInfo:
    uint64_t start
    int64_t script, function_start, function_end
    Text inlined


cdef inline bint take(Line* line, const char* word) noexcept:
    cdef Py_ssize_t size = strlen(word)
    if line.end - line.at < size or memcmp(line.at, word, size):
        return False
    line.at += size
    return True


cdef inline void expect(Line* line, const char* word) noexcept:
    line.is_irregular |= not take(line, word)


cdef inline int64_t decimal(Line* line) noexcept:
    cdef int64_t value = 0
    cdef int digits = 0
    while line.at != line.end and digits < MOST_DIGITS and c'0' <= line.at[0] <= c'9':
        value = 10 * value + line.at[0] - c'0'
        line.at += 1
        digits += 1
    line.is_irregular |= digits == 0
    return value


cdef inline int64_t decimal_field(Line* line) noexcept:
    cdef int64_t value = decimal(line)
    expect(line, b",")
    return value


cdef inline uint64_t address(Line* line) noexcept:
    cdef uint64_t value = 0
    cdef int digits = 0
    expect(line, b"0x")
    while line.at != line.end and digits < MOST_HEX_DIGITS:
        if c'0' <= line.at[0] <= c'9':
            value = 16 * value + line.at[0] - c'0'
        elif c'a' <= line.at[0] <= c'f':
            value = 16 * value + line.at[0] - c'a' + 10
        else:
            break
        line.at += 1
        digits += 1
    line.is_irregular |= digits == 0
    return value


cdef inline uint64_t address_field(Line* line) noexcept:
    cdef uint64_t value = address(line)
    expect(line, b",")
    return value


cdef inline void skip_field(Line* line) noexcept:
    cdef Text comma = <Text>memchr(line.at, c',', line.end - line.at)
    line.is_irregular |= comma == NULL or line.at[0] == c'"'
    if comma != NULL:
        line.at = comma + 1


cdef inline bint has_ended(Line* line) noexcept:
    return line.at == line.end and not line.is_irregular


cdef inline Text after_last_comma(Text start, Text end) noexcept:
    while end != start and (end - 1)[0] != c',':
        end -= 1
    return end


cdef uint32_t hash_of(Text at, Text end) noexcept:
    """FNV-1a."""
    cdef uint32_t value = 2166136261U
    while at != end:
        value = (value ^ at[0]) * 16777619U
        at += 1
    return value


cdef bint ends_with_line_number(Text start, Text end) noexcept:
    """As the label of a JavaScript function does, and that of WebAssembly does not."""
    cdef Text at = end
    while at != start and c'0' <= (at - 1)[0] <= c'9':
        at -= 1
    return at != end and at != start and (at - 1)[0] == c':'


cdef bint read_creation(Line* line, Creation* code) noexcept:
    """tag,kind,time,start,size,name; for a function also its address and a mark such as o*'."""
    code.is_regexp = take(line, b"RegExp,")
    if not (code.is_regexp or take(line, b"JS,") or take(line, b"Eval,") or take(line, b"Script,")):
        return False
    line.is_irregular |= take(line, b"-") and not code.is_regexp
    code.kind = decimal_field(line)
    code.time_us = decimal_field(line)
    code.start = address_field(line)
    code.size = decimal_field(line)
    if line.is_irregular or code.is_regexp:
        return not line.is_irregular
    cdef Text label = line.at, label_end = after_last_comma(label, line.end)
    if label_end == label or label[0] == c'"':
        return False
    line.at = label_end = after_last_comma(label, label_end - 1)
    if label_end == label or not ends_with_line_number(label, label_end - 1):
        return False
    code.label_hash = hash_of(label, label_end - 1)
    code.function = address_field(line)
    take(line, b"o")
    code.mark = line.at[0]
    if not (take(line, b"~") or take(line, b"^") or take(line, b"+") or take(line, b"*")):
        code.mark = 0
    take(line, b"'")
    return has_ended(line)


cdef bint read_source_info(Line* line, SourceInfo* info) noexcept:
    """start,script,function's start and end,positions,inlinings,inlined functions"""
    info.start = address_field(line)
    info.script = decimal_field(line)
    info.function_start = decimal_field(line)
    info.function_end = decimal_field(line)
    skip_field(line)
    skip_field(line)
    info.inlined = line.at
    if max(info.function_start, info.function_end) > INT32_MAX:
        return False
    while not line.is_irregular and take(line, b"S"):
        address(line)
    return has_ended(line)
