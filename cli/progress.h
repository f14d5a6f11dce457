/* A progress bar on standard error, drawn only if that is a terminal. Any thread may update it. */
#pragma once

#include "lib/base/status.h"

#include <stdint.h>

typedef struct rap_progress rap_progress;

rap_progress *rap_progress_new(void);

/* Shows "`stage` [====    ] done/total `unit`". A total of 0 is unknown, and the unit "bytes" is
 * shown as sizes. Calls are cheap: the line is redrawn at most ten times a second. */
void rap_progress_update(rap_progress *progress, const char *stage, uint64_t done, uint64_t total,
                         const char *unit);

/* Erases the line, so that other text can be printed. The next update draws it again. */
void rap_progress_clear(rap_progress *progress);

/* Erases the line too. */
void rap_progress_free(rap_progress *progress);
