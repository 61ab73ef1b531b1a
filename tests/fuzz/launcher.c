/* fuzz/launcher.c: any bytes as a line of a PMI server, as Slurm's list of hosts, and as an id of
 * NCCL_COMM_ID. What is taken from them fits its room, and comes from them. */
#include "control/launcher_parts.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *text = fuzz_text(data, bytes), word[16];
    if (wf_pmi_field(text, "value", word, sizeof word))
        assert(strstr(text, word) && !strchr(word, ' '));
    if (wf_slurm_first_host(text, word, sizeof word))
        assert(word[0] && strlen(word) < sizeof word && !strpbrk(word, "[],"));
    free(text);

    unsigned char id[WF_ID_BYTES] = { 0 };
    struct wf_launch launch;
    struct wf_error err;
    memcpy(id, data, wf_min(bytes, sizeof id));
    if (wf_id_is_fixed(id) && wf_fixed_id_read(id, 0, 2, &launch, &err) == WF_OK)
        assert(launch.host[0] && launch.port > 0 && launch.port <= UINT16_MAX);
    return 0;
}
