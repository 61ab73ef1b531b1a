/* call.c: what surrounds each call: the chance of a fault before it, and its outcome after it. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "rank.h"
#include "rig/device.h"

static double began_s;

void call_begin(enum phase phase)
{
    my_record->phase = phase;
    strike_pass(phase);
    began_s = now_s();
}

static ncclResult_t await(ncclComm_t comm, ncclResult_t state)
{
    enum phase phase = my_record->phase;
    bool has_kernel = phase == STAGED || phase == WINDOWS || phase == TRANSFER;
    if (has_kernel && !device_is_gpu() && state == ncclSuccess)
        return state;
    for (bool idle; state == ncclSuccess || state == ncclInProgress; usleep(200)) {
        idle = !has_kernel || stream_is_idle(stream_of(0, 0));
        ncclResult_t asked = ncclCommGetAsyncError(comm, &state);
        if (asked != ncclSuccess)
            return asked;
        if (idle && state == ncclSuccess)
            break;
    }
    return state;
}

static void record_error(ncclResult_t code)
{
    CHECK(my_record->errors < MAX_ERRORS);
    struct seen_error *error = &my_record->seen[my_record->errors];
    *error = (struct seen_error){ my_record->phase, code, strike_has_cancelled(), "" };
    snprintf(error->text, sizeof error->text, "%s", ncclGetLastError(NULL));
    my_record->given_up_on |= strstr(error->text, "ranks have given up on") != NULL;
    my_record->errors++;
}

bool call_end(ncclComm_t comm, ncclResult_t returned)
{
    ncclResult_t result = await(comm, returned);
    if (result == ncclSuccess)
        board->took_us[my_record->phase] = (int)(1e6 * (now_s() - began_s));
    else
        record_error(result);
    my_record->phase = BETWEEN;
    return result == ncclSuccess;
}
