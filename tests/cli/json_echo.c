/* json_echo.c: writes each argument through the JSON writer, as a key, a string and a number. */
#include <stdlib.h>

#include "base/json.h"

int main(int argc, char **argv)
{
    struct wf_json json = { .file = stdout };
    wf_json_array(&json, NULL);
    for (int i = 1; i < argc; i++) {
        wf_json_object(&json, NULL);
        wf_json_array(&json, argv[i]);
        wf_json_string(&json, NULL, argv[i]);
        wf_json_number(&json, NULL, strtod(argv[i], NULL));
        wf_json_end(&json);
        wf_json_end(&json);
    }
    wf_json_end(&json);
    return 0;
}
