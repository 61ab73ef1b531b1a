/* net/tender.c: the thread that drives a back end while its rank is busy with other things. */
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "net/life.h"

#define ABSENCE_NS WF_MS         /* after which the rank counts as away */
#define PRESENCE_NS (16 * WF_MS) /* between looks at a rank that is asleep on the network */
#define LONGEST_SLEEP_NS WF_SECOND

struct wf_tender {
    struct wf_net *net;
    pthread_t thread;
    int wake_fd;
    atomic_bool stopping;
    atomic_bool dozing; /* it looks rarely, because the rank has kept it out for long */

    pthread_mutex_t lock; /* for the back end, and what follows */
    bool visited;         /* by the rank, since the thread's last look */
    bool has_news;
    bool watching; /* the thread sleeps on what the back end last asked for */

    WF_ARRAY(struct pollfd) polls; /* the thread's copy */
};

void wf_tender_wake(struct wf_tender *tender)
{
    eventfd_write(tender->wake_fd, 1);
}

void wf_tender_enter(struct wf_tender *tender)
{
    pthread_mutex_lock(&tender->lock);
    tender->visited = true;
    if (tender->watching) /* The rank may use up the events that it waits for. */
        wf_tender_wake(tender);
    tender->watching = false;
}

void wf_tender_leave(struct wf_tender *tender)
{
    pthread_mutex_unlock(&tender->lock);
    if (atomic_load_explicit(&tender->dozing, memory_order_relaxed) &&
        atomic_exchange_explicit(&tender->dozing, false, memory_order_relaxed))
        wf_tender_wake(tender);
}

bool wf_tender_take_news(struct wf_tender *tender)
{
    bool news = tender->has_news;
    tender->has_news = false;
    return news;
}

/* Needs the lock. Fills tender->polls, and returns how long to sleep on them. */
static uint64_t tend(struct wf_tender *tender)
{
    struct wf_net *net = tender->net;
    bool moved = wf_net_take_in(net);
    moved |= net->backend->flush(net);
    tender->has_news |= moved;
    if (moved)
        return 0;
    uint64_t most_ns = wf_net_prepare_sleep(net, tender->wake_fd);
    if (!WF_ARRAY_RESERVE(tender->polls, net->polls.count))
        return ABSENCE_NS;
    memcpy(tender->polls.items, net->polls.items, net->polls.count * sizeof(struct pollfd));
    tender->polls.count = net->polls.count;
    tender->watching = true;
    return wf_min(most_ns, LONGEST_SLEEP_NS);
}

static void *run(void *argument)
{
    struct wf_tender *tender = argument;
    wf_net_claim_thread(tender->net);
    for (uint64_t pause_ns = ABSENCE_NS;
         !atomic_load_explicit(&tender->stopping, memory_order_relaxed);) {
        struct pollfd wake = { tender->wake_fd, POLLIN, 0 };
        tender->polls.count = 0;
        if (pthread_mutex_trylock(&tender->lock) != 0) {
            pause_ns = wf_min(2 * pause_ns + ABSENCE_NS, PRESENCE_NS);
            atomic_store_explicit(&tender->dozing, pause_ns > 4 * ABSENCE_NS, memory_order_relaxed);
        } else {
            tender->watching = false;
            pause_ns = tender->visited ? ABSENCE_NS : tend(tender);
            tender->visited = false;
            pthread_mutex_unlock(&tender->lock);
        }
        if (tender->polls.count > 0)
            wf_net_poll(tender->polls.items, tender->polls.count, pause_ns);
        else
            wf_net_poll(&wake, 1, pause_ns);
    }
    return NULL;
}

static void destroy(struct wf_tender *tender)
{
    if (tender->wake_fd >= 0)
        close(tender->wake_fd);
    pthread_mutex_destroy(&tender->lock);
    free(tender->polls.items);
    free(tender);
}

enum wf_cause wf_tender_start(struct wf_net *net, struct wf_error *err)
{
    struct wf_tender *tender = calloc(1, sizeof *tender);
    if (!tender)
        return wf_fail_memory(err, "the state of the network's thread");
    tender->net = net;
    pthread_mutex_init(&tender->lock, NULL);
    tender->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    enum wf_cause cause = tender->wake_fd < 0
                              ? wf_fail_errno(err, "cannot set up the network's thread")
                              : wf_thread_start(&tender->thread, "weft-net", run, tender, err);
    if (cause != WF_OK) {
        destroy(tender);
        return cause;
    }
    wf_control_lock();
    net->tender = tender;
    wf_control_unlock();
    return WF_OK;
}

void wf_tender_stop(struct wf_net *net)
{
    struct wf_tender *tender = net->tender;
    if (!tender)
        return;
    atomic_store_explicit(&tender->stopping, true, memory_order_relaxed);
    wf_tender_wake(tender);
    pthread_join(tender->thread, NULL);
    net->tender = NULL;
    destroy(tender);
}
