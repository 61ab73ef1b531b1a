/* plan/menu.h: the ways to run one collective, as NCCL's table of algorithms and protocols. Pure.
 */
#pragma once
#include "plan/bans.h"
#include "plan/hierarchy.h"
#include "plan/planner.h"

#define WF_NOT_OFFERED (-1.0F)

struct wf_cost_table {
    float us[WF_NCCL_ALGORITHMS][WF_NCCL_PROTOCOLS];
};

struct wf_cell {
    uint8_t algorithm, protocol;
};

struct wf_menu {
    const struct wf_fabric *fabric;
    struct wf_signature call; /* with no tuning */
    struct wf_cost_table costs;
    uint8_t methods[WF_NCCL_ALGORITHMS][WF_NCCL_PROTOCOLS]; /* of the cells that are offered */
    uint8_t channels[WF_METHOD_COUNT];                      /* that each would take by itself */
    enum wf_method own;                                     /* the planner's choice */
    struct wf_cell cheapest;
};

/* `hierarchy` has no ranks where plans are flat. At least one cell is offered: bans that would
 * leave none are lifted, first those of protocols. */
void wf_menu_make(struct wf_menu *out, const struct wf_fabric *fabric,
                  const struct wf_hierarchy *hierarchy, const struct wf_bans *bans,
                  const struct wf_signature *call);

/* The cheapest of the offered cells, by costs that a tuner has edited. */
struct wf_cell wf_menu_pick(const struct wf_menu *menu, const struct wf_cost_table *edited);

/* The tuning for an offered cell, on at most `channels` if that is above 0. Equal plans get equal
 * tunings. */
uint8_t wf_menu_order(const struct wf_menu *menu, struct wf_cell cell, int channels);

static inline enum wf_method wf_menu_method(const struct wf_menu *menu, struct wf_cell cell)
{
    return (enum wf_method)menu->methods[cell.algorithm][cell.protocol];
}
