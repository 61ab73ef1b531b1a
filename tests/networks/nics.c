/* networks/nics.c: prints the NIC that each of four ranks takes. Arguments: ROOT GPU NIC... */
#include "net/nics.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    struct wf_nics nics = { .count = argc - 3 };
    for (int nic = 0; nic < nics.count; nic++)
        snprintf(nics.pci_names[nic], sizeof *nics.pci_names, "%s", argv[3 + nic]);
    for (int turn = 0; turn < 4; turn++)
        printf("%d", wf_nics_take_turn(&nics, argv[1], argv[2], turn));
    return 0;
}
