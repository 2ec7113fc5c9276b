/* A JVMTI agent that describes the JVM's code as it appears. The JVM's own perf map is written only
 * at a clean exit, and has no inlining, no lines and no interpreted methods.
 *
 * A record is a line of tab-separated fields. Times are CLOCK_MONOTONIC's; numbers are hexadecimal.
 *   method    id, the address that interpreter frames hold, class, name, source file, bci:line ...
 *   stub      time, start, size, name; then `size` bytes of code
 *   compiled  time, start, size, id, end:id:bci:id:bci ... (innermost first); then the code
 *
 * JVMTI's numbers are fixed by its specification, so building takes no JDK.
 */
#include "side_file.h"

#include <inttypes.h>
#include <pthread.h>

#include "notices.h"
#include "settings.h"
#include "versions.h"

enum Function {
    SetEventNotificationMode = 2, Deallocate = 47, GetClassSignature = 48, GetSourceFileName = 50,
    GetClassMethods = 52, GetMethodName = 64, GetMethodDeclaringClass = 65, GetLineNumberTable = 70,
    GetLoadedClasses = 78, SetEventCallbacks = 122, GenerateEvents = 123, GetSystemProperty = 131,
    AddCapabilities = 142,
};
enum Event { VMInit = 50, ClassPrepare = 56, CompiledMethodLoad = 68, DynamicCodeGenerated = 70 };
enum Capability { SourceFileNames = 1 << 11, LineNumbers = 1 << 12, CompiledMethods = 1 << 27 };
enum { GET_ENV = 6, JVMTI_1_0 = 0x30010000, INLINE_RECORD = 2 };

typedef void (***Interface)(void);
typedef struct { int64_t bci; int32_t line; } Line;
typedef struct { const char *end; int32_t depth; void **methods; int32_t *bcis; } Scope;
typedef struct Detail {
    int32_t kind, major, minor;
    const struct Detail *next;
    int32_t count;
    const Scope *scopes;
} Detail;
typedef struct { FILE *stream; char *text; size_t size; } Records;

/* Every argument is a pointer or an integer, which both processors pass alike to `...`. */
#define CALL(function, ...) \
    ((int (*)(Interface, ...))(*jvmti)[function - 1])(jvmti, __VA_ARGS__)

static Interface jvmti;
static SideFile output;
static bool ids_are_pointers;

static FILE *begin(Records *records) {
    return records->stream = open_memstream(&records->text, &records->size);
}

/* One append, since a lock held across JVMTI calls could deadlock with a safepoint. */
static void send(Records *records) {
    if (fclose(records->stream) == 0)
        append_to_side_file(&output, &(struct iovec){records->text, records->size}, 1);
    free(records->text);
}

static void put_text(FILE *out, const char *text) {
    fprintf(out, "\t%.*s", text ? (int)strcspn(text, "\t\n") : 0, text ? text : "");
}

static void put_methods(FILE *out, void *class, void **methods, int count) {
    char *signature = NULL, *source = NULL;
    CALL(GetClassSignature, class, &signature, NULL);
    CALL(GetSourceFileName, class, &source);
    for (void **method = methods; method < methods + count; method++) {
        char *name = NULL;
        Line *lines = NULL;
        int32_t line_count = 0;
        CALL(GetMethodName, *method, &name, NULL, NULL);
        CALL(GetLineNumberTable, *method, &line_count, &lines);
        uintptr_t id = (uintptr_t)*method, address = ids_are_pointers && id ? *(uintptr_t *)id : 0;
        fprintf(out, "method\t%" PRIxPTR "\t%" PRIxPTR, id, address);
        put_text(out, signature), put_text(out, name), put_text(out, source), put_text(out, "");
        for (int row = 0; row < line_count; row++)
            fprintf(out, "%" PRIx64 ":%x ", lines[row].bci, lines[row].line);
        fputc('\n', out);
        CALL(Deallocate, name), CALL(Deallocate, lines);
    }
    CALL(Deallocate, signature), CALL(Deallocate, source);
}

static void put_place(FILE *out, const char *kind, const char *code, int32_t size) {
    uint64_t time = monotonic_ns();
    fprintf(out, "%s\t%" PRIx64 "\t%" PRIxPTR "\t%x", kind, time, (uintptr_t)code, size);
}

static void on_class(Interface env, void *jni, void *thread, void *class) {
    Records records;
    void **methods;
    int32_t count;
    if (CALL(GetClassMethods, class, &count, &methods) != 0) return;
    if (begin(&records)) {
        put_methods(records.stream, class, methods, count);
        send(&records);
    }
    CALL(Deallocate, methods);
}

static void on_stub(Interface env, const char *name, const char *code, int32_t size) {
    Records records;
    FILE *out = begin(&records);
    if (!out) return;
    put_place(out, "stub", code, size);
    put_text(out, name);
    fputc('\n', out);
    fwrite(code, 1, size, out);
    send(&records);
}

static void on_compiled(Interface env, void *method, int32_t size, const char *code,
                        int32_t map_length, const void *map, const Detail *detail) {
    Records records;
    void *class;
    FILE *out = begin(&records);
    if (!out) return;
    /* The JVM makes up some methods, which no class lists. */
    if (CALL(GetMethodDeclaringClass, method, &class) == 0) put_methods(out, class, &method, 1);
    put_place(out, "compiled", code, size);
    fprintf(out, "\t%" PRIxPTR "\t", (uintptr_t)method);
    while (detail && detail->kind != INLINE_RECORD) detail = detail->next;
    for (int index = 0; detail && index < detail->count; index++) {
        const Scope *scope = &detail->scopes[index];
        fprintf(out, " %x", (unsigned)(scope->end - code));
        for (int depth = 0; depth < scope->depth; depth++) {
            int32_t bci = scope->bcis[depth] < 0 ? 0 : scope->bcis[depth];
            fprintf(out, ":%" PRIxPTR ":%x", (uintptr_t)scope->methods[depth], bci);
        }
    }
    fputc('\n', out);
    fwrite(code, 1, size, out);
    send(&records);
}

static void on_start(Interface env, void *jni, void *thread) {
    void **classes;
    int32_t count;
    if (CALL(GetLoadedClasses, &count, &classes) == 0) {
        for (int index = 0; index < count; index++) on_class(env, jni, thread, classes[index]);
        CALL(Deallocate, classes);
    }
    CALL(GenerateEvents, DynamicCodeGenerated);
    CALL(GenerateEvents, CompiledMethodLoad);
}

/* A sample's copy of the stack ends at the first page that was never touched, and newer JVMs do all
 * their starting below one. */
static void touch_stack(void) {
    pthread_attr_t attributes;
    void *lowest;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
    if (pthread_attr_getstack(&attributes, &lowest, &size) == 0) {
        uintptr_t here = (uintptr_t)&size, top = (uintptr_t)lowest + size;
        for (; here >= (uintptr_t)lowest && here < top; here += 4096) (void)*(volatile char *)here;
    }
    pthread_attr_destroy(&attributes);
}

/* In HotSpot up to JDK 25, an id points to the address by which interpreter frames know the method. */
static bool are_ids_pointers(void) {
    char *name = NULL, *version = NULL;
    CALL(GetSystemProperty, "java.vm.name", &name);
    CALL(GetSystemProperty, "java.vm.specification.version", &version);
    bool is_hotspot = name && (strstr(name, "OpenJDK") || strstr(name, "HotSpot"));
    bool are = is_hotspot && version && has_trait(parse_version(version), JVM_METHOD_IDS_ARE_POINTERS);
    CALL(Deallocate, name), CALL(Deallocate, version);
    return are;
}

/* Always reports success, as a failure would stop the program. */
EXPORTED int Agent_OnLoad(Interface vm, char *options, void *reserved) {
    int (*get_env)(Interface, Interface *, int32_t) = (void *)(*vm)[GET_ENV];
    if (jvmti || !read_settings() || get_env(vm, &jvmti, JVMTI_1_0) != 0) return 0;
    touch_stack();
    uint32_t capabilities[4] = {SourceFileNames | LineNumbers | CompiledMethods};
    if (CALL(AddCapabilities, capabilities) != 0) return post_notice(JVM_REFUSES_AGENTS), 0;
    if (!create_side_file(&output, "truestack-jvm-code")) return 0;
    if (!(ids_are_pointers = are_ids_pointers())) post_notice(JVM_UNKNOWN_VERSION);
    void *callbacks[] = {
        [VMInit - VMInit] = on_start,
        [ClassPrepare - VMInit] = on_class,
        [CompiledMethodLoad - VMInit] = on_compiled,
        [DynamicCodeGenerated - VMInit] = on_stub,
    };
    CALL(SetEventCallbacks, callbacks, (int32_t)sizeof callbacks);
    for (int event = VMInit; event <= DynamicCodeGenerated; event++)
        if (callbacks[event - VMInit]) CALL(SetEventNotificationMode, 1, event, NULL);
    return 0;
}
