/* What reads have shown about the speed of one bucket or host, and what follows from it: when a
 * read is late, whether a hedge can be afforded, and how wide a gap is worth reading through.
 * Threads may share it, and it lives for ever. */
#pragma once

#include "lib/store/http/message.h"

typedef struct rap_pace rap_pace;

rap_pace *rap_pace_of(const char *url);

/* Learns from a read that succeeded, which also earns a share of a hedge. */
void rap_pace_observe(rap_pace *pace, const rap_http_reply *reply);

/* The time on rap_now's clock at which a read of `size` bytes is late. */
int64_t rap_pace_late_at(rap_pace *pace, uint64_t size, int64_t started, int64_t last_active);

/* Takes one hedge from the budget, if it has one. */
bool rap_pace_take_hedge(rap_pace *pace);

uint64_t rap_pace_merge_gap(rap_pace *pace);
