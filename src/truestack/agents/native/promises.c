#include "promises.h"

/* Offsets that hold in all the versions below, from src/objects/promise.tq, js-promise.tq,
 * js-generator.tq, contexts.tq and script.tq. */
enum {
    WORD = 8,
    PROMISE_REACTIONS = 24,
    PROMISE_FLAGS = 32,
    PROMISE_STATUS_MASK = 3,
    CAPABILITY_PROMISE = 8,
    GENERATOR_FUNCTION = 24,
    GENERATOR_OFFSET = 48,
    GENERATOR_CONTINUATION = 64,
    GENERATOR_PROMISE_OR_QUEUE = 80,
    REQUEST_NEXT = 8,
    REQUEST_PROMISE = 32,
    CONTEXT_LENGTH = 8,
    CONTEXT_FIRST = 32,
    CONTEXT_SECOND = 40,
    SLOTS_BEFORE_FIRST = 2,
    SHARED_DATA = 8,
    INTERPRETER_DATA_BYTECODE = 8,
    DEBUG_INFO_SCRIPT = 24,
    SCRIPT_ID = 64,
    /* Of a StackFrameInfo, in debug-objects.tq. */
    FRAME_SHARED = 8,
    FRAME_FLAGS = 24,
    FRAME_OFFSET_SHIFT = 1,
    /* The roots, with the running job among them, lie well within this much of an isolate. */
    ISOLATE_WORDS = 2048,
    /* Opcodes, from src/interpreter/bytecodes.h. */
    WIDE = 0x00,
    LDAR = 0x0b,
    /* In bytes from an await. */
    FURTHEST_RETHROW = 48,
};

typedef struct {
    Version series;
    /* V8 turns a reaction into its job in place, so both have these two at the same offsets. */
    int handler, derived;
    int reaction_next, promise_to_resolve, shared_script, shared_literal_id, baseline_bytecode;
    /* Opcodes. */
    int move, rethrow, jump_if_receiver;
} Layout;

static const Layout LAYOUTS[] = {
    {VERSION(11, 3, 0), 24, 32, 8, 16, 32, 52, 16, 0x19, 0xa8, 0x9f},
    {VERSION(12, 4, 0), 32, 40, 16, 24, 32, 52, 8, 0x19, 0xad, 0xa4},
    {VERSION(13, 6, 0), 32, 40, 16, 24, 40, 60, 8, 0x1b, 0xb2, 0xa9},
    {VERSION(14, 6, 0), 32, 40, 16, 24, 40, 60, 8, 0x1b, 0xb6, 0xac},
};

static Layout layout;
/* What Node exports for debuggers. */
static struct {
    int tagged_size, map_type, function_shared, function_context, bytecode_start;
} published;
static struct {
    int promise, capability, reaction, fulfil_job, reject_job, thenable_job, request;
    int function, async_function, async_generator, script, debug_info;
    int bytecode, code, interpreter_data, oddball, shared, stack_frame;
} types;

static bool constant(const Module *v8, int *value, const char *symbol) {
    const int *found = symbol_in(v8, symbol);
    if (found) *value = *found;
    return found;
}

bool learn_promise_layout(const Module *v8, Version version) {
    for (size_t row = 0; row < COUNT(LAYOUTS); row++)
        if (LAYOUTS[row].series / 1000 == version / 1000) layout = LAYOUTS[row];
#define HAS(field, name) constant(v8, &published.field, "v8dbg_" name)
#define TYPE(field, name) constant(v8, &types.field, "v8dbg_type_" name "_TYPE")
    return layout.series && HAS(tagged_size, "TaggedSize") && published.tagged_size == WORD &&
           HAS(map_type, "class_Map__instance_type__uint16_t") &&
           HAS(function_shared, "class_JSFunction__shared__SharedFunctionInfo") &&
           HAS(function_context, "class_JSFunction__context__Context") &&
           HAS(bytecode_start, "class_BytecodeArray__data__uintptr_t") &&
           TYPE(shared, "SharedFunctionInfo__SHARED_FUNCTION_INFO") &&
           TYPE(stack_frame, "StackFrameInfo__STACK_FRAME_INFO") &&
           TYPE(promise, "JSPromise__JS_PROMISE") &&
           TYPE(capability, "PromiseCapability__PROMISE_CAPABILITY") &&
           TYPE(reaction, "PromiseReaction__PROMISE_REACTION") &&
           TYPE(fulfil_job, "PromiseFulfillReactionJobTask__PROMISE_FULFILL_REACTION_JOB_TASK") &&
           TYPE(reject_job, "PromiseRejectReactionJobTask__PROMISE_REJECT_REACTION_JOB_TASK") &&
           TYPE(thenable_job, "PromiseResolveThenableJobTask__PROMISE_RESOLVE_THENABLE_JOB_TASK") &&
           TYPE(request, "AsyncGeneratorRequest__ASYNC_GENERATOR_REQUEST") &&
           TYPE(function, "JSFunction__JS_FUNCTION") &&
           TYPE(async_function, "JSAsyncFunctionObject__JS_ASYNC_FUNCTION_OBJECT") &&
           TYPE(async_generator, "JSAsyncGeneratorObject__JS_ASYNC_GENERATOR_OBJECT") &&
           TYPE(script, "Script__SCRIPT") && TYPE(debug_info, "DebugInfo__DEBUG_INFO") &&
           TYPE(bytecode, "BytecodeArray__BYTECODE_ARRAY") && TYPE(code, "Code__CODE") &&
           TYPE(oddball, "Oddball__ODDBALL") &&
           TYPE(interpreter_data, "InterpreterData__INTERPRETER_DATA");
#undef HAS
#undef TYPE
}

static bool is_object(Tagged value) { return (value & 3) == 1; }
static int32_t number(Tagged value) { return value >> 32; }
static Tagged field(Tagged object, int offset) { return *(const Tagged *)(object - 1 + offset); }

static int type_of(Tagged value) {
    return is_object(value) ? *(const uint16_t *)(field(value, 0) - 1 + published.map_type) : -1;
}

static bool is_generator(Tagged value) {
    int type = type_of(value);
    return type == types.async_function || type == types.async_generator;
}

bool is_promise(Tagged value) { return type_of(value) == types.promise; }
bool is_async_generator(Tagged generator) { return type_of(generator) == types.async_generator; }

/* 0 for a builtin. Under a debugger or coverage, an older V8 keeps it among the debug info. */
static Tagged script_in(Tagged shared) {
    Tagged holder = field(shared, layout.shared_script);
    if (type_of(holder) == types.debug_info) holder = field(holder, DEBUG_INFO_SCRIPT);
    return type_of(holder) == types.script ? holder : 0;
}

/* The context of one of V8's own closures, which tells what it is for. 0 for any other value. */
static Tagged builtin_context(Tagged handler) {
    if (type_of(handler) != types.function) return 0;
    if (script_in(field(handler, published.function_shared))) return 0;
    return field(handler, published.function_context);
}

static int slots_in(Tagged context) {
    return context ? number(field(context, CONTEXT_LENGTH)) - SLOTS_BEFORE_FIRST : 0;
}

static Tagged generator_in(Tagged context) {
    Tagged first = slots_in(context) == 1 ? field(context, CONTEXT_FIRST) : 0;
    return is_generator(first) ? first : 0;
}

static Tagged as_promise(Tagged value) {
    if (type_of(value) == types.capability) value = field(value, CAPABILITY_PROMISE);
    return type_of(value) == types.promise ? value : 0;
}

/* What a resolving function settles, or an element's function of Promise.all and its kin. */
static Tagged settled_from(Tagged context) {
    if (slots_in(context) < 2) return 0;
    Tagged first = field(context, CONTEXT_FIRST), second = field(context, CONTEXT_SECOND);
    if (type_of(first) == types.promise) return first;
    return !is_object(first) && type_of(second) == types.capability ? as_promise(second) : 0;
}

/* From V8 14 on, a resolving function lets go of its promise once either of the pair is called. */
static bool is_spent(Tagged context) {
    int slots = slots_in(context);
    return (slots == 2 || slots == 3) && type_of(field(context, CONTEXT_FIRST)) == types.oddball;
}

static bool is_reaction_job(Tagged job) {
    int type = type_of(job);
    return type == types.fulfil_job || type == types.reject_job;
}

bool is_job_of(Tagged job, Tagged promise) {
    if (is_reaction_job(job)) return as_promise(field(job, layout.derived)) == promise;
    return type_of(job) == types.thenable_job && field(job, layout.promise_to_resolve) == promise;
}

static bool has_readable_type(Tagged value) {
    return (value & 7) == 1 && is_readable(value - 1) && (field(value, 0) & 7) == 1 &&
           is_readable(field(value, 0) - 1 + published.map_type);
}

/* As `is_job_of`, for a word that may be anything. */
static bool may_be_job_of(Tagged word, Tagged promise) {
    if (!has_readable_type(word) || !is_readable(word - 1 + layout.derived)) return false;
    if (is_reaction_job(word)) return field(word, layout.derived) == promise;
    return is_job_of(word, promise);
}

const Tagged *find_job_slot(const void *isolate, Tagged promise) {
    /* Its place differs from build to build, so it is sought, once for all isolates. */
    static int known_index;
    const Tagged *words = isolate;
    int known = __atomic_load_n(&known_index, __ATOMIC_RELAXED);
    for (int index = known; index < (known ? known + 1 : ISOLATE_WORDS); index++)
        if (may_be_job_of(words[index], promise)) {
            __atomic_store_n(&known_index, index, __ATOMIC_RELAXED);
            return words + index;
        }
    return NULL;
}

Tagged resumed_by(Tagged job) {
    return is_reaction_job(job) ? generator_in(builtin_context(field(job, layout.handler))) : 0;
}

bool is_adoption(Tagged job) { return type_of(job) == types.thenable_job; }

bool is_forwarding(Tagged job) {
    Tagged context = is_reaction_job(job) ? builtin_context(field(job, layout.handler)) : 0;
    return slots_in(context) >= 2 && (settled_from(context) || is_spent(context));
}

bool has_reactions(Tagged promise) {
    return !(number(field(promise, PROMISE_FLAGS)) & PROMISE_STATUS_MASK) &&
           type_of(field(promise, PROMISE_REACTIONS)) == types.reaction;
}

Tagged promise_of(Tagged generator) {
    Tagged held = field(generator, GENERATOR_PROMISE_OR_QUEUE);
    if (type_of(held) != types.request) return as_promise(held);
    /* With a second request in its queue, one job can serve both. */
    bool is_alone = type_of(field(held, REQUEST_NEXT)) != types.request;
    return is_alone ? as_promise(field(held, REQUEST_PROMISE)) : 0;
}

ChainEnd find_awaiter(Tagged promise, Awaiter *found, int *steps) {
    for (ChainEnd end = NOT_AWAITED; --*steps >= 0;) {
        if (number(field(promise, PROMISE_FLAGS)) & PROMISE_STATUS_MASK) return NO_LONGER_AWAITED;
        Tagged reaction = field(promise, PROMISE_REACTIONS);
        if (type_of(reaction) != types.reaction) return end;
        if (is_object(field(reaction, layout.reaction_next))) return SEVERAL_WAIT;
        Tagged context = builtin_context(field(reaction, layout.handler));
        Tagged derived = as_promise(field(reaction, layout.derived));
        *found = (Awaiter){generator_in(context), derived};
        if (found->generator) return AWAITED;
        if (is_spent(context)) return NO_LONGER_AWAITED;
        if (!(promise = settled_from(context))) promise = derived, end = GOES_TO_CALLBACK;
        if (!promise) return end;
    }
    return TOO_LONG;
}

static bool read_site(Tagged shared, uint32_t offset, AwaitSite *site) {
    Tagged script = script_in(shared), data = field(shared, SHARED_DATA);
    if (type_of(data) == types.code) data = field(data, layout.baseline_bytecode);
    if (type_of(data) == types.interpreter_data) data = field(data, INTERPRETER_DATA_BYTECODE);
    if (!script || type_of(data) != types.bytecode) return false;
    uint32_t function = *(const uint32_t *)(shared - 1 + layout.shared_literal_id);
    *site = (AwaitSite){number(field(script, SCRIPT_ID)), function, offset, data};
    return true;
}

bool read_await_site(Tagged generator, AwaitSite *site) {
    /* V8 also awaits for a generator that is closed, to return from it. */
    Tagged offset = field(generator, GENERATOR_OFFSET);
    if (is_object(offset) || number(field(generator, GENERATOR_CONTINUATION)) < 0) return false;
    Tagged function = field(generator, GENERATOR_FUNCTION);
    return read_site(field(function, published.function_shared), number(offset), site);
}

/* What follows this instruction, if it is the one at `code`. */
static const uint8_t *past(const uint8_t *code, int opcode, int operands) {
    bool is_wide = *code == WIDE;
    return code[is_wide] == opcode ? code + ((1 + operands) << is_wide) : code;
}

/* Each await is followed by `Ldar; ReThrow`, for a rejection. Only that of an iterator's result goes
 * on with `Ldar; Mov; JumpIfJSReceiver`. See BuildAwait and BuildIteratorNext in bytecode-generator.cc. */
bool is_of_for_await(const AwaitSite *site) {
    const uint8_t *code = (const uint8_t *)site->bytecode + site->offset;
    for (const uint8_t *end = code + FURTHEST_RETHROW; code < end; code++) {
        const uint8_t *next = past(code, LDAR, 1);
        if (next == code || *next != layout.rethrow) continue;
        return *past(past(next + 1, LDAR, 1), layout.move, 2) == layout.jump_if_receiver;
    }
    return false;
}

bool read_call_site(Tagged frame, AwaitSite *site) {
    if (type_of(frame) != types.stack_frame || type_of(field(frame, FRAME_SHARED)) != types.shared)
        return false;
    /* The interpreter counts from the tagged pointer. */
    int offset = number(field(frame, FRAME_FLAGS)) >> FRAME_OFFSET_SHIFT;
    return read_site(field(frame, FRAME_SHARED), offset + published.bytecode_start - 1, site);
}
