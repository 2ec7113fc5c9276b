/* Reads the JavaScript stack of the calling thread, through V8's API. No Error is made, and nothing
 * of the program's runs. It takes a few microseconds, so its share of the time is capped.
 */
#include "node.h"

enum { SHARE_OF_TIME = 50, LONGEST_BURST_NS = 5000000 };

static struct {
    const Tagged *(*current_trace)(void *isolate, int limit, int options);
    int (*count_frames)(const Tagged *trace);
    const Tagged *(*frame_of)(const Tagged *trace, void *isolate, uint32_t index);
} api;

/* When the time that has been spent will have been earned. */
static __thread uint64_t paid_at;

void prepare_callers(void) {
    api.current_trace =
        find_symbol("_ZN2v810StackTrace17CurrentStackTraceEPNS_7IsolateEiNS0_17StackTraceOptionsE");
    api.count_frames = find_symbol("_ZNK2v810StackTrace13GetFrameCountEv");
    api.frame_of = find_symbol("_ZNK2v810StackTrace8GetFrameEPNS_7IsolateEj");
}

int read_callers(AwaitSite *sites, int most) {
    uint64_t began = monotonic_ns();
    bool is_affordable = paid_at < began + (uint64_t)LONGEST_BURST_NS * SHARE_OF_TIME;
    if (!is_affordable || !api.current_trace || !api.count_frames || !api.frame_of) return 0;
    const Tagged *trace = api.current_trace(hooked.isolate, most, 0);
    int count = trace ? api.count_frames(trace) : 0;
    for (int index = 0; index < count; index++)
        if (!read_call_site(*api.frame_of(trace, hooked.isolate, index), &sites[index])) count = 0;
    /* A collection, or another process, may have taken far longer than we did. */
    uint64_t spent = monotonic_ns() - began, most_charged = LONGEST_BURST_NS / 16;
    paid_at = (paid_at > began ? paid_at : began) +
              (spent < most_charged ? spent : most_charged) * SHARE_OF_TIME;
    return count;
}
