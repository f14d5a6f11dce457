/* What `rap inspect` prints to standard output. */
#pragma once

#include "builder/inspect/inspect.h"

/* Tables with bars, for people. */
void rap_inspection_print_tables(const rap_inspection *report);

/* One line. */
void rap_inspection_print_json(const rap_inspection *report);
