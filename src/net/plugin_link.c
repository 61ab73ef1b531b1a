/* net/plugin_link.c: the life of a plugin's two connections with one peer. */
#include <unistd.h>

#include "base/clock.h"
#include "net/plugin_state.h"

#define FAREWELL_REGION WF_MAX_SLABS

static bool check(struct wf_plugin_net *net, struct wf_plugin_link *link, const char *call,
                  int result)
{
    struct wf_error why;
    if (wf_plugin_check(&net->plugin, call, result, &why) == WF_OK)
        return true;
    link->failed = true;
    wf_porter_fail(&net->porter, link->peer, &why);
    return false;
}

static size_t inboxes_bytes(const struct wf_plugin_net *net)
{
    return WF_LINK_DEPTH * net->porter.parcels.room_bytes;
}

static size_t pages_bytes(const struct wf_plugin_net *net)
{
    return inboxes_bytes(net) + (size_t)sysconf(_SC_PAGESIZE);
}

static char *inbox_of(const struct wf_plugin_net *net, const struct wf_plugin_link *link,
                      uint64_t number)
{
    return link->pages + number % WF_LINK_DEPTH * net->porter.parcels.room_bytes;
}

struct wf_plugin_link *wf_plugin_link(struct wf_plugin_net *net, int peer)
{
    if (net->links[peer])
        return net->links[peer];
    struct wf_error why;
    struct wf_plugin_link *link = calloc(1, sizeof *link);
    if (!link || !WF_ARRAY_RESERVE(net->used, 1) ||
        !(link->pages = wf_pages_create(pages_bytes(net)))) {
        free(link);
        wf_fail_memory(&why, "the buffers of a connection");
        wf_porter_fail(&net->porter, peer, &why);
        return NULL;
    }
    link->peer = peer;
    net->links[peer] = net->used.items[net->used.count++] = link;
    net->porter.moved_ns = wf_now_ns();
    char handle[WF_PLUGIN_HANDLE_BYTES] = { 0 };
    void *listener = NULL;
    if (!check(net, link, "listen", wf_plugin_listen(&net->plugin, handle, &listener)))
        return link;
    link->listener = listener;
    link->failed = wf_net_tell(&net->porter.net, peer, handle, sizeof handle, &why) != WF_OK;
    if (link->failed)
        wf_porter_fail(&net->porter, peer, &why);
    return link;
}

static bool register_once(struct wf_plugin_net *net, struct wf_plugin_link *link, void *connection,
                          struct wf_plugin_region *region, void *data, size_t bytes)
{
    if (!region->exists)
        region->exists =
            check(net, link, "regMr",
                  net->plugin.middle->register_memory(connection, data, bytes,
                                                      WF_PLUGIN_HOST_MEMORY, &region->handle));
    return region->exists;
}

static bool connect_and_accept(struct wf_plugin_net *net, struct wf_plugin_link *link)
{
    void *sender = NULL, *receiver = NULL, *unused = NULL;
    if (!link->sender && link->has_handle &&
        check(net, link, "connect", wf_plugin_connect(&net->plugin, link->handle, &sender)))
        link->sender = sender;
    if (!link->receiver && !link->failed &&
        check(net, link, "accept", net->plugin.middle->accept(link->listener, &receiver, &unused)))
        link->receiver = receiver;
    return sender || receiver;
}

static bool start_send(struct wf_plugin_net *net, struct wf_plugin_link *link, void *data,
                       size_t bytes, const struct wf_plugin_region *region, struct wf_load *load)
{
    void *request;
    if (link->sends_posted - link->sends_done == WF_LINK_DEPTH ||
        !check(net, link, "isend",
               wf_plugin_send(&net->plugin, link->sender, data, bytes, region->handle, &request)) ||
        !request)
        return false;
    link->sends[link->sends_posted++ % WF_LINK_DEPTH] = (struct wf_plugin_send){ request, load };
    return true;
}

bool wf_plugin_link_post(struct wf_plugin_net *net, struct wf_plugin_link *link,
                         struct wf_load *load)
{
    const struct wf_slab *slab = &net->porter.slabs.items[load->slab];
    struct wf_plugin_region *region = &link->regions[load->slab];
    return link->sender && !link->failed && !link->parting &&
           register_once(net, link, link->sender, region, slab->base, slab->bytes) &&
           start_send(net, link, load->data, load->bytes, region, load);
}

static bool is_done(struct wf_plugin_net *net, struct wf_plugin_link *link, void *request,
                    int *bytes)
{
    int done = 0;
    return !link->failed &&
           check(net, link, "test", net->plugin.end->test(request, &done, bytes)) && done;
}

static bool advance_sends(struct wf_plugin_net *net, struct wf_plugin_link *link)
{
    bool moved = false;
    for (int bytes; link->sends_done < link->sends_posted; link->sends_done++, moved = true) {
        const struct wf_plugin_send *send = &link->sends[link->sends_done % WF_LINK_DEPTH];
        if (!is_done(net, link, send->request, &bytes))
            break;
        if (send->load)
            wf_porter_carried(&net->porter, send->load);
    }
    char *farewell = link->pages + inboxes_bytes(net);
    struct wf_plugin_region *region = &link->regions[FAREWELL_REGION];
    while (link->parting && !link->failed && link->farewells_said < WF_LINK_DEPTH &&
           register_once(net, link, link->sender, region, farewell,
                         pages_bytes(net) - inboxes_bytes(net)) &&
           start_send(net, link, farewell, WF_FAREWELL_BYTES, region, NULL)) {
        link->farewells_said++;
        moved = true;
    }
    return moved;
}

/* A farewell uses up its receive for good. */
static void post_receives(struct wf_plugin_net *net, struct wf_plugin_link *link)
{
    while (!link->failed &&
           link->receives_posted - link->receives_done + link->farewells_heard < WF_LINK_DEPTH &&
           register_once(net, link, link->receiver, &link->inbox_region, link->pages,
                         inboxes_bytes(net))) {
        void *request;
        int result = wf_plugin_receive(
            &net->plugin, link->receiver, inbox_of(net, link, link->receives_posted),
            net->porter.parcels.room_bytes, link->inbox_region.handle, &request);
        if (!check(net, link, "irecv", result) || !request)
            return;
        link->receives[link->receives_posted++ % WF_LINK_DEPTH] = request;
    }
}

static bool advance_receives(struct wf_plugin_net *net, struct wf_plugin_link *link)
{
    bool moved = false;
    for (; link->receives_done < link->receives_posted; link->receives_done++, moved = true) {
        int bytes = 0;
        if (!is_done(net, link, link->receives[link->receives_done % WF_LINK_DEPTH], &bytes))
            break;
        if (bytes == WF_FAREWELL_BYTES) {
            link->farewells_heard++;
            link->parting = true;
        } else {
            wf_porter_deliver(&net->porter, inbox_of(net, link, link->receives_done),
                              wf_min((unsigned)bytes, net->porter.parcels.room_bytes));
        }
    }
    post_receives(net, link);
    return moved;
}

bool wf_plugin_link_advance(struct wf_plugin_net *net, struct wf_plugin_link *link)
{
    if (link->failed)
        return false;
    bool moved = connect_and_accept(net, link);
    if (link->receiver)
        moved |= advance_receives(net, link);
    if (link->sender)
        moved |= advance_sends(net, link);
    return moved;
}

bool wf_plugin_link_has_parted(const struct wf_plugin_link *link)
{
    return link->failed || !link->has_handle ||
           (link->farewells_heard == WF_LINK_DEPTH && link->farewells_said == WF_LINK_DEPTH &&
            link->sends_done == link->sends_posted);
}

bool wf_plugin_link_has_requests(const struct wf_plugin_link *link)
{
    return link->receives_done < link->receives_posted || link->sends_done < link->sends_posted;
}

static void deregister(const struct wf_plugin_net *net, void *connection,
                       const struct wf_plugin_region *region)
{
    if (region->exists)
        net->plugin.middle->deregister_memory(connection, region->handle);
}

void wf_plugin_link_destroy(struct wf_plugin_net *net, struct wf_plugin_link *link)
{
    for (size_t i = 0; i < WF_LENGTH(link->regions); i++)
        deregister(net, link->sender, &link->regions[i]);
    deregister(net, link->receiver, &link->inbox_region);
    if (link->sender)
        net->plugin.end->close_sender(link->sender);
    if (link->receiver)
        net->plugin.end->close_receiver(link->receiver);
    if (link->listener)
        net->plugin.end->close_listener(link->listener);
    wf_plugin_check(&net->plugin, "close", 0, NULL); /* Its warnings explain no later failure. */
    wf_pages_destroy(link->pages, pages_bytes(net));
    free(link);
}
