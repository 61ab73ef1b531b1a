/* shmem/courier.c: taking turns at the conduits, and waiting for them. */
#include "shmem/courier.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "shmem/wait.h"

#define ABSENCE_NS (250 * WF_US) /* of the callers, after which the thread takes over */
#define DROWSY_NS (100 * WF_US)  /* the age at which a wait starts to sleep */
#define SERVICE_NS (50 * WF_US)  /* a caller that only sends serves others so often */
#define LONGEST_SLEEP_NS WF_SECOND

#define BURST_GAP_NS (10 * WF_US)
#define BURST_REQUESTS 32
#define PACKET_BYTES (16 * WF_KIB)

/* A look at the network may be a system call, in which time a mapped peer answers several times. */
#define SPINS_A_LOOK 16

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the conduits, and these five */
static struct wf_net *net;
static uint64_t advanced_ns, sent_ns;
static unsigned burst;
static uint64_t issued; /* requests that a quiet waits for; also read without the lock */

static uint64_t quieted;    /* so many of those are known to be complete */
static uint64_t visited_ns; /* by a caller; 0 once that has left the network to the thread */
static _Thread_local uint64_t my_visit_ns;
static atomic_int contenders; /* callers that need the lock */
static uint32_t news;         /* the doorbell of those that wait for replies and for room */

static pthread_t thread;
static bool running;
static atomic_bool driving, stopping;
static uint32_t summons; /* the thread's doorbell */

static void visit(uint64_t now_ns)
{
    wf_store_relaxed(&visited_ns, my_visit_ns = now_ns);
}

static void enter(void)
{
    if (pthread_mutex_trylock(&lock) == 0)
        return;
    /* Sequentially consistent, as in take_over: the thread sees the contender, or is woken. */
    atomic_fetch_add_explicit(&contenders, 1, memory_order_seq_cst);
    if (atomic_load_explicit(&driving, memory_order_seq_cst))
        wf_net_wake(net);
    pthread_mutex_lock(&lock);
    atomic_fetch_sub_explicit(&contenders, 1, memory_order_relaxed);
}

/* Needs the lock. */
static bool advance(void)
{
    bool moved = wf_conduits_advance();
    advanced_ns = wf_now_ns();
    if (!moved)
        return false;
    wf_fence();
    wf_doorbell_ring(&news);
    return true;
}

/* How long the thread has yet to leave the network to the callers. */
static uint64_t respite_ns(void)
{
    uint64_t since_ns = wf_load_relaxed(&visited_ns), absence_ns = wf_now_ns() - since_ns;
    if (atomic_load_explicit(&contenders, memory_order_seq_cst) > 0)
        return ABSENCE_NS;
    return ABSENCE_NS - wf_min(absence_ns, ABSENCE_NS);
}

static bool is_stopping(void)
{
    return atomic_load_explicit(&stopping, memory_order_relaxed);
}

static void take_over(void)
{
    pthread_mutex_lock(&lock);
    atomic_store_explicit(&driving, true, memory_order_seq_cst);
    while (respite_ns() == 0 && !is_stopping())
        if (!advance())
            wf_net_sleep(net, wf_conduits_are_behind() ? WF_MS : LONGEST_SLEEP_NS);
    atomic_store_explicit(&driving, false, memory_order_relaxed);
    pthread_mutex_unlock(&lock);
}

static void *run(void *unused)
{
    while (!is_stopping()) {
        __atomic_store_n(&summons, 1, __ATOMIC_RELAXED);
        wf_fence(); /* Pairs with the one in step_back. */
        uint64_t pause_ns = respite_ns();
        struct timespec pause = wf_timespec(pause_ns);
        if (pause_ns > 0)
            syscall(SYS_futex, &summons, FUTEX_WAIT, 1, &pause, NULL, 0);
        else
            take_over();
    }
    return unused;
}

enum wf_cause wf_courier_start(struct wf_error *err)
{
    WF_TRY(wf_conduits_create(&net, err));
    wf_log(WF_LOG_INFO, wf_pe.me, "SHMEM maps %d of %d PEs, and reaches the others via %s",
           wf_pe.mapped, wf_pe.count, wf_net_name(net));
    atomic_store_explicit(&stopping, false, memory_order_relaxed);
    enum wf_cause cause = wf_thread_start(&thread, "weft-courier", run, NULL, err);
    running = cause == WF_OK;
    return cause;
}

void wf_courier_stop(void)
{
    if (running) {
        atomic_store_explicit(&stopping, true, memory_order_relaxed);
        wf_net_wake(net);
        pthread_join(thread, NULL);
    }
    running = false;
    wf_conduits_destroy();
}

/* Calls the thread, unless another caller has been here since. */
static void step_back(void)
{
    uint64_t mine = my_visit_ns;
    if (!__atomic_compare_exchange_n(&visited_ns, &mine, 0, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED))
        return;
    wf_fence();
    wf_doorbell_ring(&summons);
}

/* If the thread has the lock, it serves what comes next and then sees the visit. */
static void look(void)
{
    visit(wf_now_ns());
    if (atomic_load_explicit(&contenders, memory_order_relaxed) > 0 ||
        pthread_mutex_trylock(&lock) != 0)
        return;
    burst = 0;
    advance();
    pthread_mutex_unlock(&lock);
}

void wf_courier_attend(const struct wf_cpu_wait *wait)
{
    if (wait && (wait->armed || wait->now_ns - wait->since_ns >= DROWSY_NS))
        step_back();
    else if (!wait || wait->since_ns || wf_pe.mapped == 1 || wait->polls % SPINS_A_LOOK == 0)
        look();
}

/* Ends a caller's turn. */
static void leave(enum wf_haste haste)
{
    uint64_t now_ns = wf_now_ns();
    burst = now_ns - sent_ns < BURST_GAP_NS ? burst + 1 : 0;
    bool sends = haste == WF_AT_ONCE || (haste == WF_SOON && burst < BURST_REQUESTS) ||
                 wf_conduits_unsent_bytes() >= PACKET_BYTES;
    if (sends)
        wf_conduits_send();
    bool serves = now_ns - advanced_ns >= SERVICE_NS;
    if (serves)
        advance();
    visit(sent_ns = sends || serves ? wf_now_ns() : now_ns);
    pthread_mutex_unlock(&lock);
}

static void await_room(const char *call, int pe, uint64_t progress)
{
    struct wf_pe_wait wait = { .call = call, .for_service = &news };
    while (wf_conduit_progress(pe) == progress)
        wf_pe_wait_idle(&wait, pe);
    wf_cpu_wait_end(&wait.wait);
}

uint64_t wf_courier_send(const char *call, int pe, const struct wf_request *request,
                         struct wf_local local, enum wf_haste haste)
{
    uint64_t ticket;
    for (;;) {
        enter();
        uint64_t progress = wf_conduit_progress(pe);
        if (wf_conduit_add(call, pe, request, local, &ticket))
            break;
        leave(WF_AT_ONCE);
        await_room(call, pe, progress);
    }
    if (request->kind <= WF_REQUEST_FETCH)
        wf_store_relaxed(&issued, issued + 1);
    leave(haste);
    return ticket;
}

static void await_payment(const char *call, int pe, struct wf_debt debt)
{
    struct wf_pe_wait wait = { .call = call, .for_service = &news };
    while (!wf_conduit_has_paid(pe, debt))
        wf_pe_wait_idle(&wait, pe);
    wf_cpu_wait_end(&wait.wait);
}

void wf_courier_await_reply(const char *call, int pe, uint64_t ticket)
{
    await_payment(call, pe, (struct wf_debt){ .ticket = ticket });
}

void wf_courier_complete_all(const char *call)
{
    /* Acquire: pairs with the release below; brings the replies that another thread waited for. */
    if (wf_load_acquire(&quieted) == wf_load_relaxed(&issued))
        return;
    enter();
    uint64_t count = issued;
    for (int pe = 0; pe < wf_pe.count; pe++)
        wf_conduit_ask(pe);
    leave(WF_AT_ONCE);
    for (int pe = 0; pe < wf_pe.count; pe++)
        if (!wf_pe_is_mapped(pe))
            await_payment(call, pe, wf_conduit_debt(pe));
    wf_publish(&quieted, count);
}
