/* info_settings.h: the part of `weft info` that is about settings. */
#pragma once
#include "base/json.h"
#include "base/settings.h"

/* Returns how many are bad. Those are left unset. */
int wf_info_read_settings(struct wf_settings *settings);

void wf_info_print_settings(bool verbose);

/* Adds members to the open object. */
void wf_info_write_settings(struct wf_json *json);
