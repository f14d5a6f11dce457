/* Runs a target once on each file that is named, with no libFuzzer, and prints a line for each. */
#include "tests/fuzz/fuzz.h"

#include <glib.h>
#include <stdio.h>

int main(int count, char **paths) {
    for (int i = 1; i < count; i++) {
        g_autofree char *contents = NULL;
        gsize size = 0;
        rap_fuzz_expect(g_file_get_contents(paths[i], &contents, &size, NULL), "a readable file");
        RAP_ARENA(arena);
        rap_status status = rap_fuzz_run(rap_fuzz_isolate(rap_bytes_of(contents, size), &arena));
        printf("%s\t%s\n", paths[i], status ? rap_status_message(status) : "ok");
        fflush(stdout);
        rap_status_free(status);
    }
    return 0;
}
