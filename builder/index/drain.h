/* Turns sorted entries into a fragment's blocks, on all cores. */
#pragma once

#include "builder/index/sorter.h"
#include "builder/index/workshop.h"
#include "lib/index/fragment_writer.h"

/* Writes all entries of one index of a finished sorter. */
RAP_MUST_USE rap_status rap_drain(const rap_sorter *sorter, uint32_t index,
                                  const rap_workshop *workshop, rap_fragment_writer *writer);
