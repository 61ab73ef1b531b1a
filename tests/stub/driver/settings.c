/* settings.c: the machine that the stub pretends to be, from the environment (see stub.py). */
#include "stub.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct settings settings;

long setting_number(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text && *text ? strtol(text, NULL, 0) : fallback;
}

/* As in the driver, a bad entry ends the list. */
static void read_visible_devices(void)
{
    const char *text = getenv("CUDA_VISIBLE_DEVICES");
    if (!text)
        text = "0,1,2,3,4,5,6,7";
    for (unsigned seen = 0;;) {
        char *end;
        long gpu = strtol(text, &end, 10);
        if (end == text || gpu < 0 || gpu >= STUB_GPUS || seen >> gpu & 1)
            return;
        seen |= 1u << gpu;
        settings.gpus[settings.device_count++] = (int)gpu;
        text = end + (*end == ',');
    }
}

/* "all", or pairs such as "0>1,1>0". */
static void read_pairs(const char *name, bool pairs[STUB_GPUS][STUB_GPUS])
{
    const char *text = getenv(name);
    for (int from = 0; text && from < STUB_GPUS; from++) {
        for (int to = 0; to < STUB_GPUS; to++) {
            char pair[] = { (char)('0' + from), '>', (char)('0' + to), 0 };
            pairs[from][to] = from != to && (strcmp(text, "all") == 0 || strstr(text, pair));
        }
    }
}

void settings_read(void)
{
    settings = (struct settings){
        .architecture = (int)setting_number("STUB_ARCHITECTURE", 90),
        .multiprocessors = (int)setting_number("STUB_MULTIPROCESSORS", 132),
        .memory_bytes = (size_t)setting_number("STUB_MEMORY_BYTES", 16L << 30),
        .mps = (int)setting_number("STUB_MPS", -1),
        .vmm = setting_number("STUB_VMM", 1),
        .rdma = setting_number("STUB_RDMA", 1),
        .dma_buf = setting_number("STUB_DMA_BUF", 1),
        .orders_rdma = setting_number("STUB_ORDERS_RDMA", 0),
        .fabric = getenv("STUB_CLIQUES") != NULL,
        .imex = setting_number("STUB_IMEX", 1),
        .multicast = setting_number("STUB_MULTICAST", 0),
        .multicast_misses = (int)setting_number("STUB_MULTICAST_MISSES", -1),
        .peer_atomics = setting_number("STUB_PEER_ATOMICS", 1),
        .host_atomics = setting_number("STUB_HOST_ATOMICS", 0),
        .imports_hidden = setting_number("STUB_IMPORTS_HIDDEN", 1),
    };
    read_visible_devices();
    read_pairs("STUB_NO_PEER", settings.no_peer);
    read_pairs("STUB_DISCARD_WRITES", settings.discards);
}
