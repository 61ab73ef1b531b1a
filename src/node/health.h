/* node/health.h: the checks that need only /proc and /sys. Each fills all of *check but its id. */
#pragma once
#include "node/check.h"
#include "node/survey.h"

#define WF_POWER_CYCLE "drain and power-cycle the machine; if it recurs, have the GPU serviced"

void wf_check_driver(const struct wf_survey *survey, struct wf_check *check);
void wf_check_bus(const struct wf_survey *survey, struct wf_check *check);
void wf_check_modules(const struct wf_survey *survey, struct wf_check *check);
void wf_check_acs(const struct wf_survey *survey, struct wf_check *check);
void wf_check_iommu(const struct wf_survey *survey, struct wf_check *check);
void wf_check_memlock(const struct wf_survey *survey, struct wf_check *check);
void wf_check_open_files(const struct wf_survey *survey, struct wf_check *check);
