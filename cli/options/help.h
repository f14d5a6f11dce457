/* The command tables, written out for people and for shells. */
#pragma once

#include "cli/options/table.h"
#include "lib/base/buffer.h"

#define RAP_TAGLINE "look up rows by key in the Parquet files that a lake already holds"

/* `rap --help` and `rap COMMAND --help`. */
void rap_help_write_overview(rap_buffer *out);
void rap_help_write_command(const rap_command *command, rap_buffer *out);

/* The whole reference, as a man page and as docs/commands.md. */
void rap_help_write_man(rap_buffer *out);
void rap_help_write_markdown(rap_buffer *out);

void rap_help_write_bash(rap_buffer *out);
void rap_help_write_zsh(rap_buffer *out);
void rap_help_write_fish(rap_buffer *out);

/* The pieces that the forms share. */
extern const char rap_help_conventions[];
const char *rap_help_usage(const rap_command *command, rap_arena *arena);
const char *rap_help_option_usage(const rap_option *option, rap_arena *arena);
const char *rap_help_option_text(const rap_option *option, rap_arena *arena);
