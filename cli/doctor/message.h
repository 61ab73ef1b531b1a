/* doctor/message.h: what the doctor and its agents say to each other through ssh.
 *
 * A message is a JSON object between two control characters. Whatever stands outside them, such as
 * a greeting from a login script, is passed over. */
#pragma once
#include "base/json_read.h"

/* An agent's first message is {"protocol", "weft"} in every release. */
#define WF_DOCTOR_PROTOCOL 1

/* Opens the object. */
void wf_message_begin(struct wf_json *json, FILE *file);

/* Closes it and flushes the file. False if it could not be written. */
bool wf_message_end(struct wf_json *json);

/* Start from zero, and free `bytes.items`. */
struct wf_inbox {
    WF_ARRAY(char) bytes;
};

/* Reads once. False at the end of the input, on an error, or past a megabyte without a message. */
bool wf_inbox_fill(struct wf_inbox *inbox, int fd);

/* Gives the next whole message, if there is one. The caller destroys it. */
bool wf_inbox_take(struct wf_inbox *inbox, struct wf_json_document *out);

/* A member of an object, or 0 if it is missing, of another type or out of bounds. */
int wf_message_number(const struct wf_json_value *object, const char *key, int most);
