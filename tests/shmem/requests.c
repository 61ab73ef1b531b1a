/* shmem/requests.c: PE 1 skips its own checks, so that PE 0 must refuse. The two are on different
 * hosts. */
#include <unistd.h>

#include "cases.h"
#include "comm/init.h"
#include "shmem/courier.h"
#include "shmem/life.h"
#include "shmem/memory.h"
#include "shmem/run.h"

#define HEAP_END (wf_place(WF_HEAP_REGION + 1, wf_pe.regions[WF_HEAP_REGION].bytes))
#define HEAP_START (wf_place(WF_HEAP_REGION + 1, 0))
#define WORLD (wf_team_find("the test", WF_WORLD_TEAM))

static void start(void)
{
    struct wf_settings settings;
    struct wf_error err;
    EXPECT(wf_settings_adopt(&settings, &err) == WF_OK &&
               wf_pe_start(&settings, false, &err) == WF_OK,
           "%s", err.what);
    wf_symmetric_allocate("the test", 64, 1, false);
}

static void send_and_finish(struct wf_request request)
{
    static char local[64];
    if (wf_pe.me == 1)
        wf_courier_send("the test", 0, &request, (struct wf_local){ local, 1 }, WF_AT_ONCE);
    wf_pe_stop("the test");
}

/* clang-format off */
#define REQUEST(name, ...) \
    CASE(name) \
    { \
        start(); \
        send_and_finish((struct wf_request){ __VA_ARGS__ }); \
    }
REQUEST(put_to_the_last_bytes, WF_REQUEST_PUT, .bytes = 16, .place = HEAP_END - 16)
REQUEST(put_across_the_end, WF_REQUEST_PUT, .bytes = 16, .place = HEAP_END - 15)
REQUEST(get_from_no_region, WF_REQUEST_GET, .bytes = 8, .place = 64)
REQUEST(stride_before_the_start, WF_REQUEST_GET, .width = 8, .bytes = 16, .place = HEAP_START + 8,
        .operand = (uint64_t)-2)
REQUEST(stride_that_overflows, WF_REQUEST_PUT, .width = 8, .bytes = 24, .place = HEAP_START,
        .operand = (uint64_t)1 << 63)
REQUEST(atomic_after_the_end, WF_REQUEST_FETCH, .bytes = 8, .place = HEAP_END)
REQUEST(misaligned_atomic, WF_REQUEST_UPDATE, .bytes = 8, .place = HEAP_START + 4)
REQUEST(get_of_too_much, WF_REQUEST_GET, .bytes = wf_conduits_chunk_bytes() + 8, .place = HEAP_START)
REQUEST(store_beyond_the_team, WF_REQUEST_STORE, .bytes = 16, .place = WORLD->doors[0],
        .operand = WORLD->fabric.layout.segment_bytes - 8)
REQUEST(unknown_kind, .kind = 99)
/* clang-format on */
