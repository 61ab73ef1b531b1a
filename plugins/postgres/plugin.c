/* postgres/plugin.c: an environment plugin, for Weft or NCCL, with settings from a database. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/environment_abi.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/settings.h"
#include "fetch.h"

enum { SUCCESS = 0, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4 };

/* Several libraries of one process may each start it and end it. They share one visit. */
WF_DEFINE_LOCK(lock)
static int users;
static PGresult *rows;

static enum wf_cause read_text(const char *name, const char *alias, char text[WF_PG_NAME_BYTES],
                               struct wf_error *err)
{
    struct wf_setting setting = {
        .name = name, .aliases = alias, .type = WF_SETTING_TEXT, .high = WF_PG_NAME_BYTES - 1
    };
    return wf_setting_read(&setting, text, err);
}

static enum wf_cause read_request(struct wf_pg_request *request, struct wf_error *err)
{
    static const struct wf_setting timeout = { .name = "WEFT_POSTGRES_TIMEOUT",
                                               .aliases = "",
                                               .type = WF_SETTING_SECONDS,
                                               .fallback = "10",
                                               .low = 100,
                                               .high = 1000000000 };
    /* Not as a setting, whose error would quote it. */
    const char *server = getenv("WEFT_POSTGRES");
    if (!server || !*server || strlen(server) >= sizeof request->server)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                       "set it to a connection string, such as host=HOST dbname=NAME",
                       "WEFT_POSTGRES is %s", server && *server ? "too long" : "not set");
    memcpy(request->server, server, strlen(server) + 1);
    gethostname(request->host, sizeof request->host - 1);
    WF_TRY(read_text("WEFT_POSTGRES_CLUSTER", "SLURM_CLUSTER_NAME", request->cluster, err));
    WF_TRY(read_text("WEFT_POSTGRES_JOB", "SLURM_JOB_NAME", request->job, err));
    return wf_setting_read(&timeout, &request->timeout_ms, err);
}

/* Version 1 has no logger. */
static void complain(wf_plugin_logger logger, const struct wf_error *err)
{
    char text[WF_ERROR_TEXT_BYTES];
    wf_error_text(err, text);
    if (logger)
        logger(WF_LOG_WARN, WF_LOG_TOPIC(ENV), __FILE__, __LINE__, "%s", text);
    else
        wf_log(WF_LOG_ALWAYS, WF_THIS_RANK, "%s", text);
}

static int load(wf_plugin_logger logger)
{
    struct wf_pg_request request = { 0 };
    struct wf_error err;
    if (read_request(&request, &err) != WF_OK || wf_pg_fetch(&request, &rows, &err) != WF_OK) {
        complain(logger, &err);
        return err.cause == WF_ARGUMENT ? INVALID_ARGUMENT : SYSTEM_ERROR;
    }
    if (logger)
        logger(WF_LOG_INFO, WF_LOG_TOPIC(ENV), __FILE__, __LINE__,
               "PostgreSQL has %d settings for cluster \"%s\", host \"%s\" and job \"%s\"",
               PQntuples(rows), request.cluster, request.host, request.job);
    return SUCCESS;
}

static int init_v2(uint8_t major, uint8_t minor, uint8_t patch, const char *suffix,
                   wf_plugin_logger logger)
{
    (void)major, (void)minor, (void)patch, (void)suffix;
    pthread_mutex_lock(&lock);
    int result = users > 0 ? SUCCESS : load(logger);
    users += result == SUCCESS;
    pthread_mutex_unlock(&lock);
    return result;
}

static int init_v1(uint8_t major, uint8_t minor, uint8_t patch, const char *suffix)
{
    return init_v2(major, minor, patch, suffix, NULL);
}

static int finalize(void)
{
    pthread_mutex_lock(&lock);
    if (users > 0 && --users == 0) {
        PQclear(rows);
        rows = NULL;
    }
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

static const char *get(const char *name)
{
    const char *value = getenv(name);
    pthread_mutex_lock(&lock);
    for (int row = 0; !value && rows && row < PQntuples(rows); row++)
        if (strcmp(PQgetvalue(rows, row, 0), name) == 0)
            value = PQgetvalue(rows, row, 1);
    pthread_mutex_unlock(&lock);
    return value;
}

#define EXPORTED __attribute__((visibility("default"))) const struct wf_env_plugin_table

EXPORTED ncclEnvPlugin_v1 = { "postgres", { .v1 = init_v1 }, finalize, get };
EXPORTED ncclEnvPlugin_v2 = { "postgres", { .v2 = init_v2 }, finalize, get };
