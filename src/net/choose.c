/* net/choose.c: finding the best back end that works on every rank. */
#include <string.h>
#include <strings.h>

#include "net/life.h"

/* The best first. The last works everywhere. */
static const struct candidate {
    const struct wf_backend *backend;
    const char *name, *alias; /* in WEFT_NET */
    const char *label;        /* in the log; a plugin has its own */
} candidates[] = {
    { &wf_plugin_backend, "plugin", "plugin", NULL },
    { &wf_verbs_backend, "verbs", "IB", "IB" },
    { &wf_fabric_backend, "libfabric", "fabric", "Libfabric" },
    { &wf_tcp_backend, "tcp", "Socket", "Socket" },
};

#define CANDIDATES ((int)WF_LENGTH(candidates))

const struct wf_backend *wf_net_candidate(int index, const char **name)
{
    if (index >= CANDIDATES)
        return NULL;
    *name = candidates[index].name;
    return candidates[index].backend;
}

/* The one that WEFT_NET names, or -1. Any other name may be that of a plugin's network. */
static int find_wanted(const char *name)
{
    for (int i = 0; i < CANDIDATES; i++)
        if (!strcasecmp(name, candidates[i].name) || !strcasecmp(name, candidates[i].alias))
            return i;
    return strcasecmp(name, "auto") == 0 ? -1 : 0;
}

struct search {
    const struct wf_net_request *request;
    int wanted;
    int32_t at;         /* among the candidates */
    struct wf_net *net; /* of that one, or NULL */
    int32_t *all;       /* one for each rank */
};

static void warn_once(const struct search *search, int candidate, const struct wf_error *why)
{
    static atomic_bool warned[WF_LENGTH(candidates)];
    if (!atomic_exchange_explicit(&warned[candidate], true, memory_order_relaxed))
        wf_log(WF_LOG_ALWAYS, search->request->rank,
               "not using %s, so the network may be slower: %s%s%s",
               candidates[candidate].backend->name, why->what, why->advice[0] ? "; " : "",
               why->advice);
}

static void move_on(struct search *search, int to)
{
    wf_net_destroy(search->net);
    search->net = NULL;
    search->at = to;
}

/* Opens the first candidate, from search->at on, that works here. */
static enum wf_cause open_next(struct search *search, struct wf_error *err)
{
    for (; !search->net; search->at++) {
        const struct wf_backend *backend = candidates[search->at].backend;
        bool wanted = search->at == search->wanted;
        enum wf_cause cause = backend->open(search->request, wanted, &search->net, err);
        if (cause == WF_OK && search->net) {
            if (candidates[search->at].label)
                search->net->label = candidates[search->at].label;
            cause = wf_net_adopt(search->net, backend, search->request, err);
            if (cause == WF_OK)
                break;
        }
        search->net = NULL;
        if (cause == WF_OK && wanted)
            cause = wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "unset WEFT_NET and NCCL_NET",
                            "%s was asked for, but this host has none", backend->name);
        if (cause != WF_OK && (wanted || search->at == CANDIDATES - 1))
            return cause;
        if (cause != WF_OK)
            warn_once(search, search->at, err);
    }
    return WF_OK;
}

/* Collective. Sets *last to a rank whose `mine` is the largest. */
static enum wf_cause compare(struct search *search, enum wf_cause cause, int32_t mine, int *last,
                             struct wf_error *err)
{
    struct wf_share share = { "choosing a network", &mine, search->all, sizeof mine, -1, NULL };
    WF_TRY(wf_session_gather(search->request->session, cause, &share, err));
    *last = 0;
    for (int rank = 1; rank < search->request->ranks; rank++)
        if (search->all[rank] > search->all[*last])
            *last = rank;
    return WF_OK;
}

static void resubscribe(const struct search *search)
{
    wf_control_lock();
    wf_session_unsubscribe(search->request->session, &search->net->subscriber);
    wf_session_subscribe(search->request->session, &search->net->subscriber);
    wf_control_unlock();
}

static bool all_agree(const struct search *search)
{
    for (int rank = 1; rank < search->request->ranks; rank++)
        if (search->all[rank] != search->all[0])
            return false;
    return true;
}

/* Collective. Ends with the same candidate open on all ranks. */
static enum wf_cause meet(struct search *search, enum wf_cause cause, struct wf_error *err)
{
    for (int last;;) {
        if (cause == WF_OK && (cause = open_next(search, err)) == WF_OK)
            resubscribe(search);
        WF_TRY(compare(search, cause, search->at, &last, err));
        if (all_agree(search))
            return WF_OK;
        int next = (int)wf_min((uint32_t)search->all[last], CANDIDATES - 1);
        if (next == search->at)
            continue;
        wf_fail(err, WF_USAGE, last, "check that host, and give every rank the same WEFT_NET",
                "%s cannot use %s",
                wf_member_name(wf_session_member(search->request->session, last), last).text,
                candidates[search->at].backend->name);
        if (search->at == search->wanted) {
            cause = err->cause;
            continue;
        }
        warn_once(search, search->at, err);
        move_on(search, next);
    }
}

/* Collective. Clears *works, on all ranks, if the next candidate should be tried. */
static enum wf_cause start(struct search *search, bool *works, struct wf_error *err)
{
    assert(search->net);
    const struct wf_backend *backend = search->net->backend;
    *works = true;
    if (!backend->start)
        return WF_OK;
    struct wf_error why;
    enum wf_cause cause = backend->start(search->net, &why);
    if (cause == WF_OK && backend->tended && !search->net->tender)
        cause = wf_tender_start(search->net, &why);
    /* A rank that leaves also fails its partner's trial. So the network is blamed only once all
     * ranks have been heard from again. */
    int last;
    WF_TRY(compare(search, WF_OK, cause != WF_OK, &last, err));
    if ((*works = !search->all[last]))
        return WF_OK;
    bool fatal = cause != WF_OK && (search->at == search->wanted || search->at == CANDIDATES - 1);
    if (fatal)
        *err = why;
    WF_TRY(wf_session_agree(search->request->session, fatal ? cause : WF_OK,
                            "giving up on a network", err));
    if (cause != WF_OK)
        warn_once(search, search->at, &why);
    return WF_OK;
}

static enum wf_cause choose(struct search *search, struct wf_error *err)
{
    const char *name = search->request->settings->net;
    enum wf_cause cause = WF_OK;
    search->wanted = find_wanted(name);
    search->at = search->wanted < 0 ? 0 : search->wanted;
    for (bool works;; move_on(search, search->at + 1)) {
        WF_TRY(meet(search, cause, err));
        WF_TRY(start(search, &works, err));
        if (works)
            return WF_OK;
        if (search->at == search->wanted)
            cause = wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "look at the other ranks' warnings",
                            "%s was asked for, but does not work on every rank", name);
    }
}

enum wf_cause wf_net_create(const struct wf_net_request *request, struct wf_net **out,
                            struct wf_error *err)
{
    struct search search = { .request = request,
                             .wanted = -1,
                             .all = calloc((size_t)request->ranks, sizeof *search.all) };
    enum wf_cause cause =
        search.all ? choose(&search, err) : wf_fail_memory(err, "the table of networks");
    free(search.all);
    if (cause == WF_OK)
        *out = search.net;
    else
        wf_net_destroy(search.net);
    return cause;
}
