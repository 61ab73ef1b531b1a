/* diag/ports.c: opening the ports, and what their visitors get. */
#include "diag/ports.h"

#include <netdb.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "diag/collect.h"
#include "diag/ras.h"
#include "diag/referral.h"
#include "diag/report_json.h"
#include "diag/service.h"

#define RAS_DESKS 4 /* fewer than a status socket has, since each visits all of those */
#define REQUEST_NS (30 * WF_SECOND)
#define SEND_NS (30 * WF_SECOND)

static bool is_user_or_root(int fd);
static void serve_status(int fd);
static void serve_ras(int fd);

/* Guarded by the control lock. */
static struct wf_service status = { .desk_count = WF_SERVICE_DESKS,
                                    .admit = is_user_or_root,
                                    .serve = serve_status };
static struct wf_service ras = { .desk_count = RAS_DESKS, .serve = serve_ras };
static struct wf_service referrals = { .desk_count = RAS_DESKS,
                                       .admit = is_user_or_root,
                                       .serve = wf_referral_serve };
static uint64_t tail; /* of the sockets' names */
static int users;

static void forget(void)
{
    wf_service_forget(&status);
    wf_service_forget(&ras);
    wf_service_forget(&referrals);
    users = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget);
}

static bool is_first(atomic_bool *done)
{
    return !atomic_exchange_explicit(done, true, memory_order_relaxed);
}

static bool is_user_or_root(int fd)
{
    static atomic_bool logged;
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) != 0)
        return false;
    bool welcome = peer.uid == geteuid() || peer.uid == 0;
    if (!welcome && is_first(&logged))
        wf_log(WF_LOG_WARN, WF_THIS_RANK, "refused the status to pid %d of user %u", peer.pid,
               peer.uid);
    return welcome;
}

static void serve_status(int fd)
{
    struct wf_reports reports;
    struct wf_error ignored;
    if (wf_reports_collect(&reports, &ignored) != WF_OK)
        return;
    char *text;
    size_t bytes;
    bool encoded = wf_reports_encode(&reports, wf_reports_time_ms(), &text, &bytes);
    wf_reports_destroy(&reports);
    if (encoded)
        wf_visitor_send(fd, text, bytes, wf_now_ns() + SEND_NS);
    free(text);
}

static const struct wf_diagnosis *own_job(const struct wf_analysis *analysis)
{
    pid_t pid = getpid();
    for (size_t i = 0; i < analysis->seats.count; i++)
        if (analysis->seats.items[i].reply && analysis->seats.items[i].reply->pid == pid)
            return analysis->seats.items[i].roster->job;
    return NULL;
}

static void send_report(int fd, const struct wf_ras_request *request)
{
    uint64_t start_ns = wf_now_ns();
    int timeout_s = request->timeout_s ? request->timeout_s : WF_RAS_DEFAULT_TIMEOUT_S;
    struct wf_survey_rules rules = { .timeout_ns = (uint64_t)timeout_s * WF_SECOND, .asker = fd };
    struct wf_survey survey = { 0 };
    struct wf_analysis analysis = { 0 };
    struct wf_error err;
    char *text = NULL;
    size_t bytes;
    FILE *file = open_memstream(&text, &bytes);
    if (!file)
        return;
    if (wf_survey_live(&survey, &rules, &err) == WF_OK &&
        wf_analyse(&analysis, &survey, &err) == WF_OK)
        wf_ras_print(file, request, own_job(&analysis), wf_now_ns() - start_ns);
    else
        fprintf(file, "ERROR: %s\n", err.what);
    wf_analysis_destroy(&analysis);
    wf_survey_destroy(&survey);
    bool whole = !ferror(file);
    if (fclose(file) == 0 && whole && text)
        wf_visitor_send(fd, text, bytes, wf_now_ns() + SEND_NS);
    free(text);
}

static void log_stranger(const struct sockaddr_storage *address)
{
    static atomic_bool logged;
    char host[64] = "?", port[8] = "?";
    if (!is_first(&logged))
        return;
    getnameinfo((const struct sockaddr *)address, sizeof *address, host, sizeof host, port,
                sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    wf_log(WF_LOG_WARN, WF_THIS_RANK, "dropped a stranger on the RAS port, from %s port %s", host,
           port);
}

static void serve_ras(int fd)
{
    struct wf_ras_request request = { 0 };
    uint64_t deadline_ns = wf_now_ns() + REQUEST_NS;
    struct sockaddr_storage source;
    if (getpeername(fd, (struct sockaddr *)&source, &(socklen_t){ sizeof source }) != 0)
        return;
    for (char byte; !request.complete && !request.refused;) {
        if (!wf_visitor_receive(fd, &byte, deadline_ns))
            return;
        const char *reply = wf_ras_take(&request, byte);
        if (request.refused)
            log_stranger(&source);
        if (reply && !wf_visitor_send(fd, reply, strlen(reply), deadline_ns))
            return;
    }
    if (request.complete)
        send_report(fd, &request);
    /* Closing with input unread would reset the connection, and the answer's end would be lost. */
    char unread[WF_RAS_LINE_BYTES * WF_RAS_MAX_LINES];
    recv(fd, unread, sizeof unread, 0);
}

/* The usual name needs no resolver, and means loopback whatever the resolver would say. */
static enum wf_cause resolve(const char *text, struct addrinfo **out, struct wf_error *err)
{
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
    struct wf_host_port address;
    if (!wf_host_port_split(text, &address))
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "it is not HOST:PORT or [IPV6]:PORT");
    const char *host = strcmp(address.host, "localhost") == 0 ? "127.0.0.1" : address.host;
    int code = getaddrinfo(host, address.port, &hints, out);
    return code == 0 ? WF_OK
                     : wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "%s", gai_strerror(code));
}

/* The address is the user's own mistake. A port that is taken often belongs to another user. */
static void open_ras_port(const char *text)
{
    static atomic_bool logged;
    struct addrinfo *addresses = NULL;
    struct wf_error err;
    enum wf_cause cause = resolve(text, &addresses, &err);
    tzset(); /* A visitor's thread must not be the first, and read TZ while the program sets it. */
    wf_control_lock();
    for (const struct addrinfo *at = addresses; at && !ras.open; at = at->ai_next)
        cause = wf_service_open(&ras, at->ai_addr, at->ai_addrlen, &err);
    wf_control_unlock();
    if (addresses)
        freeaddrinfo(addresses);
    if (cause != WF_OK && is_first(&logged))
        wf_log(cause == WF_ARGUMENT ? WF_LOG_ALWAYS : WF_LOG_WARN, WF_THIS_RANK,
               "going on without a RAS port at \"%s\" (NCCL_RAS_ADDR): %s", text, err.what);
}

static enum wf_cause open_status_socket(struct wf_error *err)
{
    struct sockaddr_un name;
    WF_TRY(wf_random_fill(&tail, sizeof tail, err));
    socklen_t name_bytes = wf_status_socket_name(WF_STATUS_PREFIX, tail, &name);
    return wf_service_open(&status, (struct sockaddr *)&name, name_bytes, err);
}

/* The RAS port reads this process's reports from the status socket, and so needs it. */
void wf_ports_retain(const struct wf_settings *settings)
{
    struct wf_error err;
    wf_control_lock();
    users++;
    bool wanted = !status.open, opened = wanted && open_status_socket(&err) == WF_OK;
    wf_control_unlock();
    if (wanted && !opened)
        wf_log(WF_LOG_WARN, WF_THIS_RANK, "going on without a status socket: %s", err.what);
    if (opened && settings->ras_enable)
        open_ras_port(settings->ras_address);
}

void wf_ports_offer_referrals(void)
{
    struct sockaddr_un name;
    struct wf_error ignored;
    socklen_t name_bytes = wf_status_socket_name(WF_REFERRAL_PREFIX, tail, &name);
    if (status.open && !referrals.open)
        wf_service_open(&referrals, (struct sockaddr *)&name, name_bytes, &ignored);
}

void wf_ports_take_visitor(int fd)
{
    wf_service_take(&status, fd);
}

void wf_ports_release(void)
{
    wf_control_lock();
    if (--users == 0) {
        wf_service_close(&status);
        wf_service_close(&ras);
        wf_service_close(&referrals);
    }
    wf_control_unlock();
}
