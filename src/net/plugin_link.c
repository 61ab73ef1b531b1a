/* net/plugin_link.c: the parcels and farewells that a plugin carries to and from one peer. */
#include <unistd.h>

#include "net/plugin_state.h"

#define FAREWELL_REGION WF_MAX_SLABS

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
    net->links[peer] = net->used.items[net->used.count++] = link;
    wf_plugin_pair_open(net, &link->pair, peer, false);
    return link;
}

static bool register_once(struct wf_plugin_net *net, struct wf_plugin_link *link, void *connection,
                          struct wf_plugin_region *region, void *data, size_t bytes)
{
    if (!region->exists)
        region->exists = wf_plugin_pair_check(
            net, &link->pair, "regMr",
            net->plugin.middle->register_memory(connection, data, bytes, WF_PLUGIN_HOST_MEMORY,
                                                &region->handle));
    return region->exists;
}

bool wf_plugin_link_post(struct wf_plugin_net *net, struct wf_plugin_link *link,
                         struct wf_load *load)
{
    const struct wf_slab *slab = &net->porter.slabs.items[load->slab];
    struct wf_plugin_region *region = &link->regions[load->slab];
    return link->pair.sender && !link->pair.failed && !link->parting &&
           register_once(net, link, link->pair.sender, region, slab->base, slab->bytes) &&
           wf_plugin_pair_send(net, &link->pair, &link->sends, load->data, load->bytes,
                               region->handle, load);
}

static bool advance_sends(struct wf_plugin_net *net, struct wf_plugin_link *link)
{
    bool moved = wf_plugin_pair_end_sends(net, &link->pair, &link->sends);
    char *farewell = link->pages + inboxes_bytes(net);
    struct wf_plugin_region *region = &link->regions[FAREWELL_REGION];
    while (link->parting && !link->pair.failed && link->farewells_said < WF_LINK_DEPTH &&
           register_once(net, link, link->pair.sender, region, farewell,
                         pages_bytes(net) - inboxes_bytes(net)) &&
           wf_plugin_pair_send(net, &link->pair, &link->sends, farewell, WF_FAREWELL_BYTES,
                               region->handle, NULL)) {
        link->farewells_said++;
        moved = true;
    }
    return moved;
}

/* A farewell uses up its receive for good. */
static void post_receives(struct wf_plugin_net *net, struct wf_plugin_link *link)
{
    while (!link->pair.failed &&
           link->receives_posted - link->receives_done + link->farewells_heard < WF_LINK_DEPTH &&
           register_once(net, link, link->pair.receiver, &link->inbox_region, link->pages,
                         inboxes_bytes(net))) {
        void *request;
        int result = wf_plugin_receive(
            &net->plugin, link->pair.receiver, inbox_of(net, link, link->receives_posted),
            net->porter.parcels.room_bytes, link->inbox_region.handle, &request);
        if (!wf_plugin_pair_check(net, &link->pair, "irecv", result) || !request)
            return;
        link->receives[link->receives_posted++ % WF_LINK_DEPTH] = request;
    }
}

static bool advance_receives(struct wf_plugin_net *net, struct wf_plugin_link *link)
{
    bool moved = false;
    for (; link->receives_done < link->receives_posted; link->receives_done++, moved = true) {
        int bytes = 0;
        if (!wf_plugin_pair_is_done(net, &link->pair,
                                    link->receives[link->receives_done % WF_LINK_DEPTH], &bytes))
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
    if (link->pair.failed)
        return false;
    bool moved = wf_plugin_pair_connect(net, &link->pair);
    if (link->pair.receiver)
        moved |= advance_receives(net, link);
    if (link->pair.sender)
        moved |= advance_sends(net, link);
    if (link->chute)
        moved |= wf_plugin_chute_advance(net, link->chute);
    return moved;
}

bool wf_plugin_link_has_parted(const struct wf_plugin_link *link)
{
    return link->pair.failed || !link->pair.has_handle ||
           (link->farewells_heard == WF_LINK_DEPTH && link->farewells_said == WF_LINK_DEPTH &&
            link->sends.done == link->sends.posted);
}

bool wf_plugin_link_has_requests(const struct wf_plugin_link *link)
{
    return link->chute || link->receives_done < link->receives_posted ||
           link->sends.done < link->sends.posted;
}

void wf_plugin_link_destroy(struct wf_plugin_net *net, struct wf_plugin_link *link)
{
    for (size_t i = 0; i < WF_LENGTH(link->regions); i++)
        wf_plugin_deregister(net, link->pair.sender, &link->regions[i]);
    wf_plugin_deregister(net, link->pair.receiver, &link->inbox_region);
    wf_plugin_pair_close(net, &link->pair);
    wf_pages_destroy(link->pages, pages_bytes(net));
    free(link);
}
