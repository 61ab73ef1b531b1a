/* diag/status_text.h: an analysis as text for people. Names cannot steer a terminal. */
#pragma once
#include "diag/analysis.h"

/* The verdict, then a table for each communicator with equal ranks folded into one row. Without
 * `verbose` it stays within a screen or two however large the job is. */
void wf_print_job(FILE *file, const struct wf_diagnosis *job, bool verbose);

/* One line for each job. */
void wf_print_jobs(FILE *file, const struct wf_diagnosis *jobs, size_t count);

/* The processes and files that gave no reports. */
void wf_print_gaps(FILE *file, const struct wf_survey *survey, bool verbose);
