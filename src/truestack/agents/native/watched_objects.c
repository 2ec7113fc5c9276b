/* Weak handles, as v8::Global makes them. They keep nothing alive, and no script can see them. */
#include "allocations.h"

enum { WITH_PARAMETER = 0 };

/* In one of two lists: of those that live, or of those whose record is still to be written. */
typedef struct Watched {
    struct Watched *next, **link;
    Tagged *handle;
    uint32_t id;
    uint64_t freed_at;
} Watched;

/* The start of v8::WeakCallbackInfo. */
typedef struct {
    void *isolate;
    Watched *parameter;
} Death;

static struct {
    /* V8 11 takes the place of the object's address, and later ones the address. */
    Tagged *(*globalize_place)(void *isolate, Tagged *), *(*globalize)(void *isolate, Tagged);
    void (*call_back)(Tagged *, Watched *, void (*)(const Death *), int type);
    void (*clear_later)(Tagged **), (*dispose)(Tagged *);
} v8;

static __thread struct {
    Watched *living, *unwritten;
} lists __attribute__((tls_model("initial-exec")));

bool find_handle_api(void) {
#define HAS(field, symbol) (v8.field = find_symbol("_ZN2v812api_internal" symbol))
    return (HAS(globalize, "18GlobalizeReferenceEPNS_8internal7IsolateEm") ||
            HAS(globalize_place, "18GlobalizeReferenceEPNS_8internal7IsolateEPm")) &&
           HAS(call_back, "8MakeWeakEPmPvPFvRKNS_16WeakCallbackInfoIvEEENS_16WeakCallbackTypeE") &&
           HAS(clear_later, "8MakeWeakEPPm") && HAS(dispose, "13DisposeGlobalEPm");
#undef HAS
}

Tagged *strong_handle(Tagged object) {
    return v8.globalize ? v8.globalize(hooked.isolate, object) : v8.globalize_place(hooked.isolate, &object);
}

void keep_weakly(Tagged **handle, Tagged object) {
    *handle = strong_handle(object);
    v8.clear_later(handle);
}

void drop_handle(Tagged **handle) {
    if (*handle) v8.dispose(*handle);
    *handle = NULL;
}

static void add_to(Watched **list, Watched *each) {
    if ((each->next = *list)) each->next->link = &each->next;
    *(each->link = list) = each;
}

static Watched *taken_out(Watched *each) {
    if ((*each->link = each->next)) each->next->link = each->link;
    return each;
}

bool write_late_frees(void) {
    while (lists.unwritten && record_freed(lists.unwritten->id, lists.unwritten->freed_at))
        free(taken_out(lists.unwritten));
    return !lists.unwritten;
}

static void on_death(const Death *death) {
    Watched *each = taken_out(death->parameter);
    drop_handle(&each->handle);
    each->freed_at = monotonic_ns();
    add_to(&lists.unwritten, each);
    write_late_frees();
}

void watch_object(uint32_t id, Tagged object) {
    Watched *each = calloc(1, sizeof *each);
    if (!each) {
        record_freed(id, monotonic_ns());
        return;
    }
    each->id = id, each->handle = strong_handle(object);
    v8.call_back(each->handle, each, on_death, WITH_PARAMETER);
    add_to(&lists.living, each);
}

void forget_watched_objects(void) {
    while (lists.living) drop_handle(&lists.living->handle), free(taken_out(lists.living));
    while (lists.unwritten) free(taken_out(lists.unwritten));
}
