/* Reads a script's name and text from V8's heap, by the layout that Node exports for debuggers.
 * That is safe only on the thread that is logging, since no collection can start under it.
 */
#include "v8.h"

enum { HEAP_TAG = 1, WORD = 8, UNCACHED_EXTERNAL = 0x10, DEEPEST_ROPE = 256 };

static struct {
    int tagged_size, map, type, script, script_type, debug_info_type, name, source;
    int not_string, shape, encoding, one_byte, flat, rope, slice, thin, external;
    int length, characters, first, second, parent, offset, actual, resource;
} heap;

static bool is_known;

static bool constant(const Module *v8, int *value, const char *symbol) {
    const int *found = symbol_in(v8, symbol);
    if (found) *value = *found;
    return found;
}

bool learn_heap_layout(const Module *v8) {
#define HAS(field, name) constant(v8, &heap.field, "v8dbg_" name)
    bool known =
        HAS(tagged_size, "TaggedSize") && HAS(map, "class_HeapObject__map__Map") &&
        HAS(type, "class_Map__instance_type__uint16_t") &&
        (HAS(script, "class_SharedFunctionInfo__script__Tagged_HeapObject_") ||
         HAS(script, "class_SharedFunctionInfo__script_or_debug_info__HeapObject")) &&
        HAS(script_type, "type_Script__SCRIPT_TYPE") &&
        HAS(debug_info_type, "type_DebugInfo__DEBUG_INFO_TYPE") &&
        HAS(name, "class_Script__name__Object") && HAS(source, "class_Script__source__Object") &&
        HAS(not_string, "IsNotStringMask") && HAS(shape, "StringRepresentationMask") &&
        HAS(encoding, "StringEncodingMask") && HAS(one_byte, "OneByteStringTag") &&
        HAS(flat, "SeqStringTag") && HAS(rope, "ConsStringTag") && HAS(slice, "SlicedStringTag") &&
        HAS(thin, "ThinStringTag") && HAS(external, "ExternalStringTag") &&
        HAS(length, "class_String__length__int32_t") &&
        HAS(characters, "class_SeqOneByteString__chars__char") &&
        HAS(first, "class_ConsString__first__String") &&
        HAS(second, "class_ConsString__second__String") &&
        HAS(parent, "class_SlicedString__parent__String") &&
        HAS(offset, "class_SlicedString__offset__SMI") &&
        HAS(actual, "class_ThinString__actual__String") &&
        HAS(resource, "class_ExternalString__resource__Object");
#undef HAS
    return is_known = known && heap.tagged_size == WORD;
}

bool is_heap_layout_known(void) { return is_known; }

static const char *place_in(Tagged object, int offset) {
    return (const char *)(object - HEAP_TAG + offset);
}

static Tagged field(Tagged object, int offset) { return *(const Tagged *)place_in(object, offset); }

/* -1 for a small integer. */
static int type_of(Tagged value) {
    if ((value & 3) != HEAP_TAG) return -1;
    return *(const uint16_t *)place_in(field(value, heap.map), heap.type);
}

static bool is_string(Tagged value) {
    return type_of(value) >= 0 && !(type_of(value) & heap.not_string);
}

static size_t length_of(Tagged string) { return *(const uint32_t *)place_in(string, heap.length); }

/* Under a debugger or coverage, an older V8 keeps it among the debug info. */
Tagged script_of(uintptr_t function) {
    Tagged holder = field(function | HEAP_TAG, heap.script);
    if (type_of(holder) == heap.script_type) return holder;
    for (int word = 1; word <= 3 && type_of(holder) == heap.debug_info_type; word++)
        if (type_of(field(holder, word * WORD)) == heap.script_type)
            return field(holder, word * WORD);
    return 0;
}

/* Gives a part of a string to `consume`, unless that is NULL. False if it cannot be read. */
static bool read_string(Tagged string, size_t start, size_t count, int depth, Consumer *consume,
                        void *context) {
    while (count) {
        if (!is_string(string) || start + count > length_of(string)) return false;
        int type = type_of(string), shape = type & heap.shape;
        if (shape == heap.thin) {
            string = field(string, heap.actual);
        } else if (shape == heap.slice) {
            start += field(string, heap.offset) >> 32;
            string = field(string, heap.parent);
        } else if (shape == heap.rope) {
            /* Only a flat string is ever sliced, so a rope is always read whole. */
            Tagged first = field(string, heap.first);
            if (start || depth == DEEPEST_ROPE || !is_string(first) || length_of(first) > count ||
                !read_string(first, 0, length_of(first), depth + 1, consume, context))
                return false;
            count -= length_of(first);
            string = field(string, heap.second);
        } else {
            if (shape != heap.flat && (shape != heap.external || type & UNCACHED_EXTERNAL))
                return false;
            int width = (type & heap.encoding) == heap.one_byte ? 1 : 2;
            const char *characters = shape == heap.flat
                                         ? place_in(string, heap.characters)
                                         : (const char *)field(string, heap.resource + WORD);
            if (characters && consume) consume(context, characters + start * width, count, width);
            return characters;
        }
    }
    return true;
}

static bool read_whole(Tagged string, Consumer *consume, void *context) {
    return is_string(string) && read_string(string, 0, length_of(string), 0, NULL, NULL) &&
           (!consume || read_string(string, 0, length_of(string), 0, consume, context));
}

bool read_script_name(Tagged script, Consumer *consume, void *context) {
    return read_whole(field(script, heap.name), consume, context);
}

bool read_script_text(Tagged script, Consumer *consume, void *context) {
    return read_whole(field(script, heap.source), consume, context);
}
